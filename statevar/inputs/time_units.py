"""The units of time in image metadata and file names."""

_UNIT_NAMES = {
    1e-12: "ps",
    1e-9: "ns nsec",
    1e-6: "us usec \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s microsecond microseconds",
    1e-3: "ms msec millisec millisecond milliseconds",
    1: "s sec secs second seconds",
    60: "min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
}
SECONDS_PER_UNIT = {name: factor for factor, names in _UNIT_NAMES.items() for name in names.split()}
