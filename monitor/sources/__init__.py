"""Where evidence comes from: one implementation of the Evidence protocol for pip, and one for conda."""
