"""R² over sliding windows."""
