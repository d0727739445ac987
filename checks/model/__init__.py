"""The frozen values that the steps of a scan hand each other."""
