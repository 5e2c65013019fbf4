"""The speed workloads, their Frit programs, and the driver that times them."""
