"""What a gatekeeper loads: the Perl shim, the validation file and the service entry."""
