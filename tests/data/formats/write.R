# Writes the R and SAS files beside it. Run it in this folder, with haven, bit64 and tibble installed.
cohort <- data.frame(
  id = c(1L, 2L, NA), lead = c(0, NA, 2.5), site = c("Köln", NA, "007"), dose = factor(c(10, 2, NA)),
  smoker = c(TRUE, NA, FALSE), born = as.Date(c("2001-02-03", NA, "1950-01-01"))
)
kinds <- tibble::as_tibble(cohort)
kinds$grade <- ordered(c("low", "high", NA), c("low", "high"), exclude = NULL)
kinds$seen <- as.POSIXct(c("2020-01-02 03:04:05", NA, "2020-01-03 00:00:00"), tz = "UTC")
kinds$key <- bit64::as.integer64(c("9007199254740993", NA, "1"))
kinds$scaled <- scale(c(1, 2, 3))
kinds$named <- c(a = 1L, b = NA, c = 3L)
kinds$sex <- haven::labelled_spss(c(1, 9, 2), c(F = 1, M = 2, refused = 9), na_values = 9)
kinds$nested <- list(1, 1:2, NULL)
kinds$letters <- matrix(letters[1:6], 3)
kinds$empty <- NA_character_
saveRDS(kinds, "kinds.rds")
calls <- matrix(c(0L, NA, 2L, 1L), 2, dimnames = list(c("007", "7"), c("a", "b")))
note <- "no table"
model <- lm(dist ~ speed, data.frame(dist = c(1, 3, 2), speed = 1:3))
save(cohort, calls, note, model, file = "workspace.RData", compress = "xz")
saveRDS(note, "note.rds")
haven::write_sas(cohort[c("id", "lead", "site", "born")], "cohort.sas7bdat")
