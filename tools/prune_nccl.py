"""Makes NVIDIA's libnccl.so.2 small enough to take to a GPU, for the benchmark to compare with.

Each bundle of GPU code keeps only that for one architecture. The room that this frees is filled
with zeros, so that no address changes and the file compresses well.
"""

import argparse
import gzip
import struct
from pathlib import Path

FATBIN = struct.Struct("<4sHHQ")  # Magic, version, and the lengths of this header and of the rest.
ENTRY = struct.Struct("<4xIQ12xI")  # The lengths of this header and of the code; its architecture.
START = b"\x50\xed\x55\xba\x01\x00\x10\x00"


def prune(library: bytearray, architecture: int) -> int:
    """Returns how many pieces of code were kept."""
    kept = 0
    start = library.find(START)
    while start >= 0:
        magic, version, header, length = FATBIN.unpack_from(library, start)
        at, end = start + header, start + header + length
        entries = []
        while at < end:
            entry_header, code, built_for = ENTRY.unpack_from(library, at)
            if built_for == architecture:
                entries.append(library[at : at + entry_header + code])
            at += entry_header + code
        body = b"".join(entries)
        bundle = FATBIN.pack(magic, version, header, len(body)) + body
        library[start:end] = bundle.ljust(end - start, b"\0")
        kept += len(entries)
        start = library.find(START, end)
    return kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("architecture", type=int, help="such as 90, for an H100")
    parser.add_argument("output", type=Path, help="a .gz file")
    given = parser.parse_args()
    library = bytearray(given.library.read_bytes())
    if prune(library, given.architecture) == 0:
        parser.error(f"{given.library} has no code for sm_{given.architecture}")
    given.output.write_bytes(gzip.compress(library, 6))


if __name__ == "__main__":
    main()
