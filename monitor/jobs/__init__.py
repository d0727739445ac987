"""Reading whole files, the one part of a scan that can outgrow a machine: here, in the background, or by workers."""
