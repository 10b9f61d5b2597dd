"""Sweeps as Ray jobs: submitting them, sending their input and pulling their results."""
