"""What is installed, as text, as a page of the manual and as a JSON Schema. All come from the plugins' declarations."""

from mixfw.catalogue.page import reference_page
from mixfw.catalogue.schema import spec_schema
from mixfw.catalogue.screen import show_catalogue

__all__ = ["reference_page", "show_catalogue", "spec_schema"]
