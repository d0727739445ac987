"""What importing would run, and what each module defines. Nothing is executed, and no finding is made here."""
