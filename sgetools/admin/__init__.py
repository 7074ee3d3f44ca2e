"""The admin's day: why, doctor, configuration as files, usage."""
