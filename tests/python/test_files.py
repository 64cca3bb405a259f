"""Files that are odd, hostile, damaged or short of room, as the command and Python meet them."""

import ctypes
import ctypes.util
import itertools
import os
import resource
import shlex
import struct
import subprocess
import tempfile
from pathlib import Path

import msgpack
import numpy as np
import pytest
import torch
from support import COMMAND, MPIRUN, Function, assert_same, compiled, mlp, run
from torch import nn

import plait
from plait import _native

RUN = f"{COMMAND} run m.plait x.npy --expect y.npy"
with_mounts = pytest.mark.skipif(
    run("unshare", "--mount", "true").returncode != 0, reason="needs a mount namespace"
)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """With an output of 1 MiB."""
    folder = tmp_path_factory.mktemp("exported")
    model, x = nn.Embedding(9, 64), torch.arange(4096) % 9
    plait.export(model, (x,), folder / "m.plait")
    np.save(folder / "x.npy", x.numpy())
    np.save(folder / "y.npy", model(x).detach().numpy())
    return folder


@pytest.fixture
def here(exported, tmp_path, monkeypatch):
    for file in exported.iterdir():
        (tmp_path / file.name).symlink_to(file)
    monkeypatch.chdir(tmp_path)


def with_tmpfs(folder, size, script):
    """The mount is seen by the script alone."""
    mount = f"mkdir -p {folder} && mount -t tmpfs -o size={size},mode=700 none {folder}"
    return run("unshare", "--mount", "sh", "-c", f"{mount} && {script}")


def assert_one_line(result, *words):
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and all(word in line for word in words), line


def test_every_npy_that_numpy_writes(tmp_path):
    names = [name for name in _native.DTYPES if name != "bfloat16"]
    shapes = [(), (0,), (3, 0, 2), (5,), (2, 3, 4), (2, *[1] * 10, 3)]
    values = [np.random.default_rng(0).integers(0, 120, shape) for shape in shapes]
    arrays = [np.asarray(x % 2 if name == "bool" else x, name) for name in names for x in values]
    tensors = [torch.from_numpy(array) for array in arrays]
    plait.export(
        Function(lambda given: [x.clone() for x in given]), (tensors,), tmp_path / "m.plait"
    )
    files = [tmp_path / f"in{index}.npy" for index in range(len(arrays))]
    for version, order, ending in itertools.product((1, 2, 3), "CF", "<>"):
        for path, array in zip(files, arrays, strict=True):
            with path.open("wb") as file:
                stored = array.astype(array.dtype.newbyteorder(ending), order)
                np.lib.format.write_array(file, stored, (version, 0))
        result = run(COMMAND, "run", tmp_path / "m.plait", *files, "-o", tmp_path / "out")
        assert result.returncode == 0, result.stderr
        for index, array in enumerate(arrays):
            np.testing.assert_array_equal(
                np.load(tmp_path / f"out/{index}.npy"), array, strict=True
            )


def write_model(path, capture):
    checksum = ctypes.CDLL(ctypes.util.find_library("xxhash")).XXH3_64bits
    checksum.restype = ctypes.c_uint64
    header = msgpack.packb({"capture": capture, "weights": [], "blobs": []})
    fields = struct.pack("<IIQ", 1, len(header), checksum(header, ctypes.c_size_t(len(header))))
    Path(path).write_bytes(b"\x89PLAIT\r\n" + fields + header)


def capture_with(**lists):
    keys = ("symbols", "sizes", "conditions", "scalars", "sources", "nodes", "outputs")
    return msgpack.packb({**dict.fromkeys(keys, ()), "signature": b"", **lists})


def source(*shape, name="x"):
    order = list(range(len(shape)))
    return {"name": name, "role": "input", "dtype": "int64", "shape": shape, "order": order}


def test_what_is_past_a_limit_is_refused_in_little_time_and_memory(here):
    node = {"op": "aten.neg.default", "module": "", "line": "", "arguments": {}, "results": []}
    long_list = b"\xdd" + struct.pack(">I", 10**6) + bytes(10**6)
    symbol = {"name": "n", "low": 0, "high": 9, "example": 1}
    chain = [["div", {"size": index}, {"size": 0}] for index in range(100_000)]
    for capture, words in [
        (capture_with(nodes=[node] * 1_000_001), "1000001 items, and the limit is 1000000"),
        (b"\xdc\0\x33" + long_list * 51, "the limit of 50000000 values"),
        (b"\xdc\0\x14" + long_list * 20, "no memory to read"),
        (b"\xdd\xff\xff\xff\xff", "cut short"),
        (b"\x91" * 10**6 + b"\0", "nested too deeply: the limit is 16"),
        (capture_with(sources=[source(*[1] * 13)]), "13 dimensions, and the limit is 12"),
        (capture_with(sources=[source(1 << 25, 1 << 24)]), "the limit is 2^48 elements"),
        (capture_with(symbols=[symbol] * 1025), "1025 symbols, and the limit is 1024"),
        (capture_with(symbols=[symbol], sizes=chain), "too long"),
    ]:
        write_model("bad.plait", capture)
        script = f"ulimit -v 300000 && ulimit -t 2 && {COMMAND} run bad.plait x.npy -o out"
        assert_one_line(run("sh", "-c", script), "bad.plait", words)


HOSTILE = '*/ "); system("touch ran"); // $(touch ran) `touch ran` %n%s \\\n#error Xyzzy'


def assert_stayed_text():
    files = [path for path in Path("cache").rglob("*") if path.is_file()]
    assert any(path.suffix == ".so" for path in files) and not Path("ran").exists()
    assert not any(b"Xyzzy" in os.fsencode(path) + path.read_bytes() for path in files)


@pytest.mark.parametrize("ranks", [1, 2])
def test_names_in_a_file_stay_text(here, ranks):
    size, types = {"size": 0}, [{"dtype": "int64", "shape": [{"size": 0}]}]
    notes = {"module": HOSTILE, "line": HOSTILE, "results": types}
    arguments = {"self": {"tensor": 0}, "dim": 0, "index": {"tensor": 0}, HOSTILE: HOSTILE}
    assertion = {"self": {"tensor": 2}, "assert_msg": HOSTILE}
    first = {"self": {"tensor": 1}, "dim": 0, "index": 0}
    capture = capture_with(
        symbols=[{"name": HOSTILE, "low": 1, "high": 9, "example": 2}],
        conditions=[{"value": size, "text": HOSTILE}],
        sources=[source(size, name=HOSTILE)],
        nodes=[
            {**notes, "op": "aten.gather.default", "arguments": arguments},
            {
                **notes,
                "op": "aten.select.int",
                "arguments": first,
                "results": [{"dtype": "int64", "shape": []}],
            },
            {**notes, "op": "aten._assert_async.msg", "arguments": assertion, "results": []},
        ],
        outputs=[{"name": HOSTILE, "tensor": 1, "order": [0]}],
    )
    write_model(f"{HOSTILE[2:20]}.plait", capture)
    command = [COMMAND, "run", f"{HOSTILE[2:20]}.plait", "ids.npy", "-o", "out", "-n", ranks]
    command += ["--strategy", "data", "--cache-dir", "cache"]
    np.save("ids.npy", [1, 2, 0])
    assert run(*command).returncode == 0 and np.load("out/0.npy").tolist() == [2, 0, 1]
    for ids in ([1, 2, 7], [0, 0, 0]):
        np.save("ids.npy", ids)
        assert_one_line(run(*command), "%n%s", "Xyzzy")
    assert_stayed_text()


def test_names_in_a_module_stay_text(here):
    model, x = nn.Sequential(), torch.tensor([1, 2])
    model.add_module(HOSTILE.replace("\\\n", "").replace('"', ""), nn.Embedding(3, 4))
    fast = compiled(model, cache_dir="cache")
    assert_same(fast(x), model(x))
    with pytest.raises(plait.Error, match="index"):
        fast(x + 2)
    assert_stayed_text()


def test_eight_processes_fill_one_cache_and_damage_is_repaired(here):
    def run_all(count):
        command = [*shlex.split(RUN), "--cache-dir", "cache"]
        processes = [subprocess.Popen([*command, "-o", "out"]) for _ in range(count)]
        assert [process.wait() for process in processes] == [0] * count
        return {path: path.read_bytes() for path in Path("cache").rglob("*") if path.is_file()}

    files = run_all(8)
    assert {path.suffix for path in files} == {".c", ".h", ".so"}
    assert os.listdir("out") == ["0.npy"]
    for damage in (lambda data: data[: len(data) // 2], lambda data: data[:999] + data[:998:-1]):
        for path, data in files.items():
            path.write_bytes(damage(data))
        assert run_all(2) == files


@with_mounts
@pytest.mark.parametrize("size", ["4k", "all but the object"])
def test_a_full_disk_under_the_cache(here, size):
    if size != "4k":
        assert run("sh", "-c", f"{RUN} -o out --cache-dir cache").returncode == 0
        size = sum(4096 * -(-path.stat().st_size // 4096) for path in Path("cache").rglob("*.[ch]"))
    left = "find disk -type f ! -name '*.[ch]'"
    result = with_tmpfs("disk", size, f"{RUN} -o out --cache-dir disk || {{ {left}; false; }}")
    assert_one_line(result, "disk/", "No space left on device")
    assert result.stdout == ""


@with_mounts
def test_a_full_disk_leaves_an_output_as_it_was(here):
    script = f"echo old > disk/0.npy && {RUN} -o disk || {{ ls -A disk; cat disk/0.npy; false; }}"
    result = with_tmpfs("disk", "64k", script)
    assert_one_line(result, "cannot write disk/0.npy: No space left on device")
    assert result.stdout.split()[-2:] == ["0.npy", "old"] and ".plait" not in result.stdout


def test_an_export_that_runs_out_of_room_leaves_the_file_as_it_was(tmp_path):
    path, x = tmp_path / "m.plait", torch.ones(1, 16)
    path.write_text("old")
    program = torch.export.export(mlp(), (x,))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(plait.Error, match=r"cannot write .*m\.plait: File too large"):
            plait.export(program, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir(tmp_path) == ["m.plait"] and path.read_text() == "old"


@with_mounts
@pytest.mark.parametrize("launch", [f"{RUN} -n 2", f"{shlex.join(MPIRUN)} {RUN}"])
def test_a_small_dev_shm_is_no_obstacle(here, launch):
    result = with_tmpfs("/dev/shm", "4k", f"{launch} -o out --strategy data && ls -A /dev/shm")
    assert (result.returncode, result.stderr) == (0, "")


@with_mounts
def test_ranks_with_a_full_disk_for_their_files(here):
    with tempfile.TemporaryDirectory() as folder:
        result = with_tmpfs(folder, "256k", f"TMPDIR={folder} {RUN} -n 2 -o out --strategy data")
    assert_one_line(result, folder, "TMPDIR")
