"""What the tests share. Expected values here come from pyproj, scikit-image and arithmetic."""
