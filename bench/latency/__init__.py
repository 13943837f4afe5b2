"""The parts of the speed suite."""
