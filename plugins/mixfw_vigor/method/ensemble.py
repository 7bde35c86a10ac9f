"""The learners of one model together: their refusals, their arrays and their shares of a fit."""

from functools import cached_property
from itertools import product

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.linear import independent_columns
from mixfw.plugin import InputError, Problem, at_key, listing
from mixfw_vigor.method.learners import KINSHIP_AXES, FeatureLearner, KernelLearner, KinshipLearner
from mixfw_vigor.model.features import look_like_genotypes
from mixfw_vigor.model.kernels import FEWEST_MARKERS, evenly_spaced
from mixfw_vigor.model.posterior import FlatPosterior, LearnerPosterior, ShrunkPosterior
from mixfw_vigor.model.priors import MODELS, PriorSetting
from mixfw_vigor.model.training import FixedProjection, LearnerRows, VariationalFit, residual_outcome
from mixfw_vigor.options import LEAVE_ONE_OUT, VigorOptions
from mixfw_vigor.results import FittedLearner
from mixfw_vigor.text import Procedure

CELLS_FOR_MANY_STARTS = 10**6
MANY_STARTS, FEW_STARTS = 10, 2
MARKERS_COMPARED, REPEATED_SHARE = 2000, 0.1


class LearnerEnsemble:
    """The learners of one model, prepared on the training rows.

    Attributes:
        flat: The `fixed` learners, whose features join the covariates.
        shrunk: The learners with a prior, in the order of `LearnerRows.sources`.
        terms: The names of the covariates' terms, and then of the flat learners' features.
        lead: The learner that scores the features of `data`, if any.
        kinship: The relatedness that those features imply, if it is allowed for and no stated blup stands for it.
            Beside a prior with a spike, it is one more learner. Other priors already give every feature an effect,
            and need it only for the tests and the fine-mapping.
    """

    def __init__(self, options: VigorOptions, problem: Problem) -> None:
        self.options, self.training = options, problem
        self.learners: list[FeatureLearner | KernelLearner] = []
        for stated in options.stated():
            with at_key(*stated.place):
                self.learners.append((KernelLearner if stated.options.kernel else FeatureLearner)(stated, problem))
        lead = options.lead()
        leads = (one for one in self.learners if isinstance(one, FeatureLearner) and one.stated == lead)
        self.lead = next(leads, None)
        self.kinship = KinshipLearner(problem) if self._lacks_kinship() else None
        if self.kinship and lead and MODELS[lead.options.model].spike:
            self.learners.append(self.kinship)
        self.shrunk = [one for one in self.learners if one.stated.options.model != "fixed"]
        self.flat = [one for one in self.learners if isinstance(one, FeatureLearner) and one not in self.shrunk]
        names = [one.stated.block(problem).names[column] for one in self.flat for column in one.features.columns]
        self.terms = [*problem.terms, *names]

    @cached_property
    def has_markers(self) -> bool:
        """Whether the features of `data` are enough genotypes to speak of a genome."""
        if not self.lead or len(self.lead.features) < FEWEST_MARKERS:
            return False
        return self.lead.features.holds_calls or look_like_genotypes(self.lead.features.values)

    @cached_property
    def lines(self) -> Ints:
        """Each row's line, counted from 0. Without `cluster`, each row is a line."""
        return self.training.sampling.units

    @property
    def n_lines(self) -> int:
        """The number of lines."""
        return self.training.sampling.n_units

    @cached_property
    def leaves_out_in_closed_form(self) -> bool:
        """Whether `cv: loo` needs no refits: for one untuned blup of a continuous outcome, with a row per line."""
        options, problem = self.options, self.training
        is_lone_blup = [one.stated.options.model for one in self.shrunk] == ["blup"] and options.count_settings() == 1
        if (
            options.cv != LEAVE_ONE_OUT
            or not is_lone_blup
            or problem.family.has_levels
            or self.n_lines < problem.n_rows
        ):
            return False
        basis = np.linalg.qr(self._fixed_design(problem)).Q
        return not np.isclose(np.vecdot(basis, basis), 1).any()  # no row may decide a coefficient alone

    def relates_rows(self, learner: FeatureLearner | KernelLearner) -> bool:
        """Whether its kernel is a background for the features of `data`. That of a few is only their effects."""
        options, stated = learner.stated.options, self.options.relatedness
        if options.model != "blup":
            return False
        return bool(options.kernel or options.features) or (self.has_markers if stated is None else stated)

    def _lacks_kinship(self) -> bool:
        stated = [one.stated.options for one in self.learners]
        if any(own.model == "blup" and own.coding == "additive" and not (own.features or own.kernel) for own in stated):
            return False
        if self.options.relatedness is not None:
            return self.options.relatedness
        return self.has_markers and not any(own.kernel for own in stated)

    def _check_repeats(self) -> None:
        """Records of one line that pass for several lines would be predicted from one another."""
        if not (self.lead and self.has_markers and self.options.check_repeats):
            return
        features, rows = self.lead.features, self.training.n_rows
        markers = features.values[features.columns[evenly_spaced(len(features), MARKERS_COMPARED)]]
        if (repeats := rows - len({row.tobytes() for row in markers.T})) >= REPEATED_SHARE * rows:
            raise InputError(
                f"{repeats:,} of the {rows:,} rows have the same markers as an earlier row, so lines seem to have "
                "several records. Name the lines' column as `data.cluster`. If they are different individuals, state "
                "`check_repeats: false`."
            )

    def _check_lines(self) -> None:
        problem = self.training
        if not problem.cluster:
            self._check_repeats()
        if not problem.cluster or self.n_lines == problem.n_rows:
            return
        if problem.family.has_levels:
            raise InputError(
                "vigor takes several records of a line only for a continuous outcome. Give each line one record, "
                "or state `family: gaussian` to model the share of its records with the event."
            )
        first = np.unique(self.lines, return_index=True)[1][self.lines]
        for learner in self.learners:
            if not learner.is_alike(first):
                raise InputError(
                    f"vigor takes the rows of one `cluster` for records of one line, but the learner "
                    f"{learner.stated.name} tells rows of one {problem.cluster.name} apart. If the clusters are "
                    "families, their markers already allow for them: state `ignore: [cluster]`."
                )

    def check(self) -> None:
        """Refuse rows that a learner cannot take, and flat features that are too many or collinear."""
        problem = self.training
        for learner in self.learners:
            learner.check_rows([part for part in (problem, problem.unobserved) if part], [*problem.new_rows.values()])
        self._check_lines()
        if not self.flat:
            return
        place = (*self.flat[-1].stated.place, "model")
        if len(self.terms) >= self.n_lines:
            raise InputError(
                f"the model fixed and the covariates take {len(self.terms)} coefficients, too many for "
                f"{self.n_lines} rows. Give it fewer features, or choose a model with a prior.",
                *place,
            )
        fixed = self._fixed_design(problem)
        if len(later := np.delete(self.terms, independent_columns(fixed))):
            raise InputError(
                f"{listing(later)} is collinear with the covariates and the fixed features before it. "
                "Remove it, or choose a model with a prior.",
                *place,
            )
        if residual_outcome(np.linalg.qr(fixed).Q, problem.outcome.values) is None:
            outcome = problem.outcome.name
            raise InputError(f"the fixed features give {outcome} exactly. Remove those that restate it.", *place)

    def sample(self, rows: Problem) -> LearnerRows:
        """Any rows as the model's arrays."""
        sources = [learner.source(rows) for learner in self.shrunk]
        lines = self.lines if rows is self.training and rows.cluster else None
        is_binary = self.training.family.has_levels
        return LearnerRows(rows.outcome.values, self._fixed_design(rows), self.terms, sources, is_binary, lines)

    def settings(self) -> list[tuple[PriorSetting, ...]]:
        """Every combination of the learners' sets of hyperparameters. The last learner's vary fastest."""
        return list(product(*(learner.settings(self.options.learn_kappa) for learner in self.shrunk)))

    def count_starts(self) -> int:
        """The option `starts`, or its default: many where a spike makes several optima likely and fits are cheap."""
        cells = self.training.n_rows * sum(
            len(learner.features or ()) for learner in self.shrunk if learner is not self.kinship
        )
        has_spike = any(MODELS[learner.stated.options.model].spike for learner in self.shrunk)
        return self.options.starts or (MANY_STARTS if has_spike and cells <= CELLS_FOR_MANY_STARTS else FEW_STARTS)

    def procedure(self) -> Procedure:
        """What the methods text must say beyond the options."""
        kinship = self.kinship
        return Procedure(
            self.count_starts(),
            None if not kinship else "in the model" if kinship in self.shrunk else "in the tests",
            KINSHIP_AXES if kinship and kinship.is_reduced else None,
            any(one.learns_kappa for setting in self.settings() for one in setting),
            self.leaves_out_in_closed_form,
        )

    def fitted(self, fit: VariationalFit) -> dict[str, FittedLearner]:
        """Each learner's share of a fit, by the learners' names and in their order."""
        found, first = {}, len(self.training.terms)
        for learner in self.learners:
            stated, features = learner.stated, None if learner is self.kinship else learner.features
            if features and learner in self.flat:
                posterior: LearnerPosterior = FlatPosterior(features, fit, slice(first, first + len(features)))
                first += len(features)
            else:
                posterior = ShrunkPosterior(features, fit, self.shrunk.index(learner))
            own_features = stated.block(self.training) if stated.options.features else None
            kernel = learner.kernel if stated.options.keep_inverse else None
            unused_ids = learner.unused_ids() if isinstance(learner, KernelLearner) else []
            found[stated.name] = FittedLearner(posterior, own_features, kernel, unused_ids)
        return found

    def other_terms(self, projection: FixedProjection, learner: FeatureLearner) -> Floats:
        """(row, term): the estimable fixed effects, without those of this flat learner."""
        first = len(self.training.terms) + sum(len(one.features) for one in self.flat[: self.flat.index(learner)])
        own = np.arange(first, first + len(learner.features))
        return projection.fixed[:, np.setdiff1d(projection.estimable, own)]

    def _fixed_design(self, rows: Problem) -> Floats:
        flat = [learner.features_of(rows) for learner in self.flat]
        covariates = rows.design
        if not rows.covariates:  # new rows that are only genotypes stand at the training rows' means
            covariates = np.tile(self.training.design.mean(axis=0), (rows.n_rows, 1))
        return np.hstack([covariates, *(one.centred().T + one.mean / one.scale for one in flat)])
