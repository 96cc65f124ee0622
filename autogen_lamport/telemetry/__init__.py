"""Events as OpenTelemetry spans, for a live run and for the export."""
