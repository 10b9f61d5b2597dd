"""`python -m benchmarks [NAME ...]` prints each benchmark as a Markdown table."""

import os
import subprocess
import sys

from segsweep.cluster.shipping import KEEP_HEAP
from segsweep.sweep.environment import describe

NAMES = ("whole_sweep", "searches", "steps", "brain", "waiting", "large_store", "scale")
# Without a kept heap the peers run up to six times slower, which would flatter us.
FAIR = {**KEEP_HEAP, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

print(describe()["hardware"], "real knee slices" if os.environ.get("SEGSWEEP_DATA") else "knee phantoms", flush=True)
for name in sys.argv[1:] or NAMES:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], env=os.environ | FAIR, check=True)
