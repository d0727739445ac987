"""The work that can outgrow a machine, reading whole files and smoke tests: done by a scan, a thread or a worker."""
