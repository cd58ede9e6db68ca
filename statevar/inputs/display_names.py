"""Names for paths that are shown in files which may be shared."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path


def _remove_common_directories(rows: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Shorten `rows`, the components of absolute paths with one name, while they stay distinct."""
    columns = zip(*rows, strict=False)
    start = next((index for index, parts in enumerate(columns) if len(set(parts)) > 1), 0)
    rows = [parts[max(start, 1) :] for parts in rows]
    if start > 1:
        return rows
    # Only the root is common, so keep the fewest components that are distinct.
    suffixes = ([parts[-n:] for parts in rows] for n in range(1, max(map(len, rows))))
    return next((each for each in suffixes if len(set(each)) == len(each)), rows)


def assign_display_names(paths: Sequence[Path]) -> list[str]:
    """Return each path's name. Paths that share one are relative to their common directory."""
    rows = [Path(os.path.normpath(path.absolute())).parts for path in paths]
    groups = defaultdict(list)
    names: dict[tuple[str, ...], str] = {}
    for parts in dict.fromkeys(rows):
        groups[parts[-1]].append(parts)
    for name, group in groups.items():
        shortened = _remove_common_directories(group) if len(group) > 1 else [(name,)]
        names.update(zip(group, map("/".join, shortened), strict=True))
    return [names[parts] for parts in rows]
