"""The suites, as Debian installs them. A result is "pass", "skip" or "fail"."""

import gzip
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

PYOPENCL_TESTS = Path("/usr/share/doc/python-pyopencl-doc/examples")
TIME_LIMIT = 7200

Results = dict[str, str]


@dataclass
class Job:
    """One process. `run` takes the words that go before its command."""

    name: str
    run: Callable[[list[str]], Results]


def output_of(command: list[str], folder: Path | None = None) -> tuple[int, str]:
    done = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=TIME_LIMIT, check=False
    )
    return done.returncode, done.stdout.decode(errors="replace")


def clinfo() -> Job:
    def run(prefix: list[str]) -> Results:
        status, text = output_of([*prefix, "clinfo"])
        sound = status == 0 and "Device Name" in text and not re.search(r": error -?\d+>|size mismatch", text)
        return {"clinfo": "pass" if sound else "fail"}

    return Job("clinfo", run)


def piglit_job(name: str, command: list[str]) -> Job:
    def run(prefix: list[str]) -> Results:
        verdicts = re.findall(r'PIGLIT: \{"result": "(\w+)"', output_of(prefix + command)[1])
        return {name: verdicts[-1] if verdicts[-1:] in (["pass"], ["skip"]) else "fail"}

    return Job(name, run)


def piglit(quick: bool) -> Iterator[Job]:
    root = next(Path("/usr/lib").glob("*/piglit"))
    for program in sorted([*root.glob("bin/cl-api-*"), *root.glob("bin/cl-custom-*")]):
        yield piglit_job(f"piglit/{program.name}", [str(program)])
    written = sorted(root.glob("tests/cl/program/**/*.cl"))
    generated = sorted(root.glob("generated_tests/cl/**/*.cl"))
    for file in written[::16] if quick else written + generated[::20]:
        name = file.relative_to(root).as_posix().split("cl/", 1)[1]
        yield piglit_job(f"piglit/{name}", [str(root / "bin/cl-program-tester"), str(file)])


def pyopencl(module: str) -> Job:
    def run(prefix: list[str]) -> Results:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for file in PYOPENCL_TESTS.iterdir():
                if file.is_file():
                    contents = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
                    (folder / file.name.removesuffix(".gz")).write_bytes(contents)
            output_of([*prefix, "/usr/bin/python3", "-m", "pytest", "--junitxml=out.xml", f"{module}.py"], folder)
            if not (folder / "out.xml").exists():
                return {f"pyopencl/{module}": "fail"}
            results = {f"pyopencl/{module}": "pass"}
            for case in ElementTree.parse(folder / "out.xml").iter("testcase"):
                name = re.sub(
                    r"(<context factory for .*>>|<pyopencl.Platform .*>)-?", "", case.attrib["name"]
                ).removesuffix("[]")
                tags = {child.tag for child in case}
                result = "fail" if tags & {"failure", "error"} else "skip" if "skipped" in tags else "pass"
                results[f"pyopencl/{module}/{name}"] = result
            return results

    return Job(f"pyopencl/{module}", run)


def clblast(routine: str) -> Job:
    def run(prefix: list[str]) -> Results:
        status, text = output_of([*prefix, f"clblast_test_{routine}", "-q"])
        return {f"clblast/{routine}": "pass" if status == 0 and "test(s) passed" in text else "fail"}

    return Job(f"clblast/{routine}", run)


def all_jobs(quick: bool) -> list[Job]:
    modules = ["test_enqueue_copy"] if quick else ["test_algorithm", "test_array", "test_wrapper", "test_enqueue_copy"]
    routines = [] if quick else ["xaxpy", "xdot", "xgemv"]
    return [*map(pyopencl, modules), *map(clblast, routines), clinfo(), *piglit(quick)]
