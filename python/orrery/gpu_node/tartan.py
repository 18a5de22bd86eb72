# SPDX-License-Identifier: BSD-3-Clause
"""NCCL on a DGX-1, as Ang Li et al. measured it (github.com/uuudown/Tartan, MIT licence).

Each curve is the bus bandwidth on all 8 GPUs, in GB/s. It starts at its first size with 0.1 GB/s or
more, and the size doubles up to 1 GiB.
"""

#: The bus bandwidth of NCCL 2's all-reduce of 1 GiB in GB/s, by the number of GPUs from the first.
LARGEST_ALL_REDUCE = {2: 17.28, 4: 52.09, 5: 5.57}

#: The time of a collective of 8 bytes, by the number of GPUs.
LATENCIES_US = {
    ("nccl1", "broadcast"): {2: 18, 4: 18, 8: 35},
    ("nccl2", "allreduce"): {2: 20, 4: 26, 8: 47},
    ("nccl2", "broadcast"): {2: 11, 4: 23, 8: 47},
    ("nccl2", "reduce"): {2: 12, 4: 23, 8: 45},
    ("nccl2", "allgather"): {2: 12, 4: 22, 8: 45},
    ("nccl2", "reducescatter"): {2: 17, 4: 22, 8: 47},
}

LARGEST = 2**30

_CURVES = {
    ("nccl1", "allreduce"): (
        "0.10 0.18 0.32 0.60 1.05 1.58 3.27 4.71 5.90 6.71 "
        "7.25 7.64 7.40 7.41 7.68 7.69 7.69 7.69 7.69"
    ),
    ("nccl1", "broadcast"): (
        "0.12 0.22 0.47 0.74 1.07 1.38 1.62 2.70 4.25 5.82 "
        "7.18 8.12 8.67 8.99 9.16 9.24 9.29 9.31 9.32"
    ),
    ("nccl1", "reduce"): (
        "0.12 0.21 0.35 0.57 0.84 1.09 1.29 1.41 2.35 3.58 "
        "4.85 5.86 6.62 7.04 7.24 7.39 7.46 7.47 7.49"
    ),
    ("nccl1", "allgather"): (
        "0.13 0.26 0.50 0.87 1.40 2.98 4.33 5.49 6.40 6.91 7.40 7.43 7.46 7.47 7.47 7.49 7.49 7.49"
    ),
    ("nccl1", "reducescatter"): (
        "0.13 0.26 0.50 0.87 1.42 2.77 4.04 5.13 6.02 6.62 7.13 7.18 7.21 7.22 7.23 7.22 7.22 7.22"
    ),
    ("nccl2", "allreduce"): (
        "0.14 0.29 0.53 0.80 1.70 3.09 5.48 10.47 17.65 27.29 "
        "37.66 45.75 53.29 57.93 61.39 64.11 62.51 62.67 62.44"
    ),
    ("nccl2", "broadcast"): (
        "0.17 0.34 0.67 1.32 2.50 3.78 5.34 7.03 8.83 10.39 "
        "16.80 25.27 33.90 42.23 48.04 51.50 53.36 54.49"
    ),
    ("nccl2", "reduce"): (
        "0.18 0.34 0.68 1.32 2.21 3.80 5.14 6.44 7.51 8.33 "
        "13.57 21.31 29.24 36.84 42.75 47.02 49.38 51.57"
    ),
    ("nccl2", "allgather"): (
        "0.14 0.28 0.43 0.91 1.73 3.11 5.25 7.87 16.08 26.03 "
        "34.78 41.91 51.71 58.04 63.18 63.04 62.82 62.91"
    ),
    ("nccl2", "reducescatter"): (
        "0.15 0.29 0.43 0.88 1.62 2.88 4.76 6.42 16.30 25.90 "
        "37.15 44.42 50.03 52.48 54.73 55.44 55.72 55.38"
    ),
}


def curves() -> dict[tuple[str, str], dict[int, float]]:
    """By library and operation, and then by size in bytes."""
    return {
        key: {LARGEST >> halved: float(rate) for halved, rate in enumerate(reversed(text.split()))}
        for key, text in _CURVES.items()
    }
