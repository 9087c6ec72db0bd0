"""Every causal and image-text-to-text architecture, through every command: `make sweep`.

    python -m sweep [MODEL_TYPE ...]

Each passes, is refused in one line, or does not build at a narrow size. Anything else is a failure,
and makes the exit status 1.
"""

import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import transformers
from sweep.narrow import CLASSES
from sweep.outcome import outcome

if __name__ == "__main__":
    kinds, counts = sys.argv[1:] or sorted(CLASSES), Counter()
    with ProcessPoolExecutor(min(4, os.cpu_count())) as pool:
        for kind, (result, detail) in zip(kinds, pool.map(outcome, kinds), strict=True):
            counts[result] += 1
            print(f"{kind:28} {result:10} {' '.join(detail.split())[:240]}", flush=True)
    print(f"transformers {transformers.__version__}: {dict(counts)}")
    sys.exit(1 if counts["FAILED"] else 0)
