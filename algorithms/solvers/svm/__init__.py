"""The support vector machine, linear and with a kernel."""
