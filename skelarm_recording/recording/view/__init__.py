"""The one lazy view that slices and joins recordings."""
