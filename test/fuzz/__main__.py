"""Build and run every target.  Arguments go to libFuzzer, after the defaults."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Build, run

# PostgreSQL's headers hold attributes that only gcc knows.
FLAGS = ["-g", "-O1", "-Wno-ignored-attributes", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
DEFAULTS = ["-seed=1", "-runs=200000", "-max_len=1024", "-timeout=10"]


def fuzz(build: Build, target: Path, objects: list[Path]) -> bool:
    program = build.directory / "fuzz" / target.stem
    run("clang", *FLAGS, *build.standalone_command(program, target, *objects))

    corpus = program.with_suffix(".corpus")
    shutil.rmtree(corpus, ignore_errors=True)
    corpus.mkdir()
    for number, seed in enumerate(target.with_suffix(".seeds").read_bytes().splitlines()):
        (corpus / str(number)).write_bytes(seed)

    result = run(program, *DEFAULTS, f"-artifact_prefix={program}-", *sys.argv[1:], corpus, check=False)
    if result.returncode == 0:
        print(f"ok      {target.stem}: {result.stderr.splitlines()[-1]}", flush=True)
    else:
        print(f"{result.stderr[-6000:]}\nFAILED  {target.stem}: to repeat it, give that file to {program}", flush=True)
    return result.returncode == 0


def main() -> None:
    build = Build()
    directory = build.directory / "fuzz"
    directory.mkdir(parents=True, exist_ok=True)
    sources = build.pure_sources()
    run("clang", *FLAGS, *build.preprocessor_flags(), "-c", *sources, cwd=directory)
    objects = [directory / f"{source.stem}.o" for source in sources]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(lambda target: fuzz(build, target, objects), sorted(Path(__file__).parent.glob("*.c"))))
    with open(os.environ.get("VECTOR_TALLY", os.devnull), "a") as tally:
        print(passed.count(True), passed.count(False), file=tally)
    sys.exit(not all(passed))


main()
