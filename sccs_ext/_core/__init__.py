"""The mathematics, on arrays. Nothing here knows AnnData or draws."""
