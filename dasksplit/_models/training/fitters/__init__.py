"""The ways to fit a stage. Each is one `Fitter`, in a file of its own, and is in `registry`."""
