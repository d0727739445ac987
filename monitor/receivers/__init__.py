"""Where alerts go. Each module is one type of receiver, named as `type` names it; `interface` says what it offers."""
