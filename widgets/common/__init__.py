"""Controls, painting functions and image conversions that all views share."""
