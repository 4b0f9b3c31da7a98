"""ABC's results on standard cells and LUTs: its usual flow, and its best within that flow's delay.

For each circuit, OUTPUT gets NAME.usual.blif and NAME.best.blif, the same as Verilog, and a line for each in
results.jsonl. A later call does only what is missing there, so use one OUTPUT for each library and --time.
--time counts ABC's processor time only; with 0, only the usual flow runs.

OpenSTA measures all cell netlists, with the same driving cell and load, and without the library's default
wire loads. ABC gets only the cells that cgpkit may use. It buffers an output that repeats an input or another
output, and each candidate is also tried without those buffers.
"""

import argparse
import gzip
import json
import re
import resource
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from cgpkit.circuits.io.formats import read_circuit
from cgpkit.circuits.io.libraries import read_libraries
from cgpkit.circuits.networks.cells import Cell
from cgpkit.circuits.networks.gates import GATES
from cgpkit.circuits.verification.timing import choose_constraints

SYNTHESIS_SCRIPTS = (
    "dc2",
    "dc2; dc2; resyn2; resyn2",
    "&get -n; &st; &syn2; &if -g -K 6; &synch2; &if -g -K 6; &st; &put; dc2 -b",
    "compress2rs; compress2rs; dc2; compress2rs",
    "strash",
)
DEEPSYN_TIME_FRACTION = 0.5
STA_SCRIPT = """
{read_libraries}
read_verilog {{{path}}}
link_design {{{module}}}
set_cmd_units -time ps -capacitance fF
create_clock -name virtual -period 0
set_input_delay 0 -clock virtual [all_inputs]
set_output_delay 0 -clock virtual [all_outputs]
{set_driver}
set_load {load} [all_outputs]
report_checks -path_delay max -format end -digits 3
foreach cell [get_cells *] {{ puts "instance [get_property $cell ref_name]" }}
"""


def get_child_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Abc:
    """Runs scripts in `directory`, and adds up their processor time."""

    def __init__(self, executable, aliases, directory):
        self.executable, self.aliases, self.directory = executable, Path(aliases).resolve(), directory
        self.seconds = 0.0

    def run_script(self, script, timeout=None):
        """Return ABC's output, or None if it crashed or timed out."""
        command = [self.executable, "-q", f"source {self.aliases}; {script}"]
        start_seconds = get_child_seconds()
        try:
            return subprocess.run(
                command, capture_output=True, text=True, check=True, timeout=timeout, cwd=self.directory
            ).stdout
        except subprocess.SubprocessError:
            return None
        finally:
            self.seconds += get_child_seconds() - start_seconds


class CellTarget:
    """A cell library with its constraints. `directory` gets copies of its files, without wire loads."""

    usual_mapping = "&get -n; &dch; &nf; &put"

    def __init__(self, paths, directory, driving_cell=None, load=None, dont_use=()):
        self.library, self.directory = read_libraries(paths, dont_use), Path(directory).resolve()
        self.constraints = choose_constraints(self.library, driving_cell, load)
        # ABC rejects a first file that has only inverters and buffers.
        paths = sorted(paths, key=lambda path: -len(read_libraries(path).cells))
        self.files = [self.directory / f"library{index}.lib" for index in range(len(paths))]
        for path, copy in zip(map(Path, paths), self.files, strict=True):
            content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            copy.write_bytes(re.sub(rb"default_wire_load(_selection)?\s*:[^;]*;", b"", content))
        driver, load = self.constraints.driving_cell.name, self.constraints.load
        (self.directory / "abc.constr").write_text(f"set_driving_cell {driver}\nset_load {load}\n")
        self.settings = {"library": self.library.name, "driving_cell": driver, "load": load}

    def get_setup_script(self, options=""):
        unusable = self.library.descriptions.keys() - {cell.name for cell in self.library.usable_cells}
        options += "".join(f" -X {name}" for name in sorted(unusable))
        reads = [f"read_lib {'-m' * bool(index)} {options} {path}" for index, path in enumerate(self.files)]
        return "; ".join([*reads, f"read_constr {self.directory / 'abc.constr'}"])

    def measure_verilog(self, path):
        """Return the delay in ps that OpenSTA finds in a Verilog file, and the area of its instances."""
        driver = self.constraints.driving_cell
        script = STA_SCRIPT.format(
            read_libraries="\n".join(f"read_liberty {{{file}}}" for file in self.files),
            path=Path(path).resolve(),
            module=re.search(r"^\s*module\s+\\?([^\s(]+)", Path(path).read_text(), re.MULTILINE)[1],
            set_driver=f"set_driving_cell -lib_cell {driver.name} [all_inputs]",
            load=self.constraints.load,
        )
        (self.directory / "sta.tcl").write_text(script)
        command = ["sta", "-no_init", "-no_splash", "-exit", "sta.tcl"]
        report = subprocess.run(
            command, capture_output=True, text=True, check=True, cwd=self.directory
        ).stdout
        endpoint = re.search(r"(\S+) +\S+ \((?:VIOLATED|MET)\)", report)
        if not endpoint or "Error" in report:
            raise RuntimeError(f"OpenSTA could not time {path}:\n{report[:2000]}")
        names = re.findall(r"^instance (\S+)", report, re.MULTILINE)
        area = sum(self.library.descriptions[name].area for name in names)
        return {"area": round(area, 5), "delay": float(endpoint[1]), "cells": len(names)}

    def run_usual_flow(self, abc, source, stem):
        flow = f"strash; dc2; {self.usual_mapping}; topo; buffer -p; upsize; dnsize"
        files = f"write_blif {stem}.blif; write_verilog {stem}.v"
        report = abc.run_script(f"{self.get_setup_script()}; read {source}; {flow}; stime; {files}")
        abc_delay = float(re.search(r"Delay\s*=\s*([\d.]+)", report)[1])
        return self.measure_verilog(f"{stem}.v") | {"abc_delay": abc_delay, "script": flow}

    def list_mappings(self, usual):
        """Return pairs of options for read_lib, which set the mapper's delay model, and scripts."""
        gain = "-G 250"
        return [
            ("", self.usual_mapping),
            (gain, self.usual_mapping),
            (gain, "&get -n; &dch; &nf -R 15 -C 32; &put"),
            ("", "dch; amap -m -F 20 -C 5000"),
            (gain, "dch; map"),
            (gain, "&get -n; &dch; &nf -R 10000 -C 32; &put; mfs2 -a"),
            (gain, "&get -n; &dch; &nf -R 40 -C 32; &put"),
            (gain, "&get -n; &dch; &nf; &put; mfs2"),
            (gain, "&get -n; &dch; &nf; &st; &dch; &nf; &st; &dch; &nf -R 5; &put"),
            ("", "dch; map -a; mfs2 -a"),
        ]

    def iter_candidates(self, abc, aig, mapping, usual, timeout):
        """Yield each sizing of one mapping, as its script and its netlist."""
        limit = round(usual["abc_delay"])
        sizings = [
            "topo",
            "topo; upsize; dnsize",
            "topo; buffer -p; upsize; dnsize",
            f"topo; buffer -p -N 20; upsize -D {limit}; dnsize -D {limit}",
            f"topo; upsize -D {limit}; dnsize -D {limit}",
        ]
        paths = [abc.directory / f"sized{index}.blif" for index in range(len(sizings))]
        for path in paths:
            path.unlink(missing_ok=True)
        steps = [
            f"read mapped.blif; {sizing}; write_blif {paths[index]}" for index, sizing in enumerate(sizings)
        ]
        start = f"{self.get_setup_script(mapping[0])}; read {aig}; {mapping[1]}; write_blif mapped.blif"
        abc.run_script("; ".join([start, *steps]), timeout)
        for sizing, path in zip(sizings, paths, strict=True):
            text = path.read_text() if path.exists() else ""
            if ".end" in text and ".names" not in text:  # mfs2 can drop the mapping
                netlist = read_circuit(path, library=self.library)
                script = f"{mapping[1]}; {sizing} (read_lib {mapping[0]})"
                yield f"{script}, without output buffers", remove_output_buffers(netlist)
                yield script, netlist

    def get_cost(self, netlist):
        return round(sum(gate.area for gate, _ in netlist.nodes if isinstance(gate, Cell)), 5)

    def measure_netlist(self, netlist):
        replace(netlist, name="candidate").save(self.directory / "candidate.v")
        return self.measure_verilog(self.directory / "candidate.v")

    cost_key, delay_key = "area", "delay"


class LutTarget:
    """LUTs of `size` inputs. Buffers and constants are not counted."""

    cost_key, delay_key = "luts", "levels"

    def __init__(self, size):
        self.size, self.settings = size, {"lut": size}

    def get_setup_script(self):
        return ""

    def run_usual_flow(self, abc, source, stem):
        flow = f"strash; dch; if -K {self.size}; mfs2; lutpack"
        abc.run_script(f"read {source}; {flow}; write_blif {stem}.blif; write_verilog {stem}.v")
        return self.measure_netlist(read_circuit(f"{stem}.blif", lut_size=self.size)) | {"script": flow}

    def list_mappings(self, usual):
        size, levels = f"-K {self.size}", usual["levels"]
        remap = f"strash; dch; if {size} -C 16 -D {levels}; mfs2"
        return [
            remap,
            f"dch -f; if {size} -C 32 -F 2 -A 4 -D {levels}; mfs2 -W 4 -M 500; lutpack; mfs2",
            f"dch; if {size} -a -C 32; mfs2 -a; lutpack; mfs2 -a",
            f"&get -n; &dch; &if {size} -C 32; &mfs; &st; &dch; &if {size} -C 32; &mfs; &put",
            f"&get -n; &synch2; &if -m {size}; &mfs; &st; &dch; &mf {size}; &mfs; &put; mfs2",
            "; ".join([remap] * 4),
            "; ".join([f"{remap}; lutpack"] * 10),
        ]

    def iter_candidates(self, abc, aig, mapping, usual, timeout):
        path = abc.directory / "mapped.blif"
        path.unlink(missing_ok=True)
        if abc.run_script(f"read {aig}; {mapping}; write_blif {path}", timeout) is not None and path.exists():
            netlist = read_circuit(path, lut_size=16)
            if all(gate.arity <= self.size for gate, _ in netlist.nodes):
                yield mapping, netlist

    def get_cost(self, netlist):
        return netlist.gates

    def measure_netlist(self, netlist):
        return {"luts": netlist.gates, "levels": netlist.depth}


def remove_output_buffers(netlist):
    """Replace with a wire each buffer cell that only copies an input or an output to another output."""
    fanins_in_use = {fanin for _, fanins in netlist.nodes for fanin in fanins}
    ports = {*range(netlist.inputs), *netlist.outputs}
    nodes = list(netlist.nodes)
    for signal in set(netlist.outputs) - fanins_in_use - set(range(netlist.inputs)):
        gate, fanins = nodes[signal - netlist.inputs]
        if (gate.arity, gate.table) == (1, 0b10) and fanins[0] in ports:
            nodes[signal - netlist.inputs] = GATES["buf"], fanins
    return replace(netlist, nodes=nodes)


def find_best(abc, target, source, usual, time_limit, stem):
    """Write ABC's smallest netlist within the delay of `usual` to `stem`, and return its figures."""
    best, abc.seconds = dict(usual), 0.0
    for suffix in (".blif", ".v"):
        shutil.copy(f"{str(stem).removesuffix('.best')}.usual{suffix}", f"{stem}{suffix}")

    def try_synthesis(script, deadline):
        nonlocal best
        aig = abc.directory / "optimized.aig"
        aig.unlink(missing_ok=True)
        if abc.seconds < deadline:
            # &deepsyn overruns its own limit by a step, and the timeout is in wall time.
            abc.run_script(f"read {source}; strash; {script}; strash; write_aiger -s {aig}", 3 * time_limit)
        for index, mapping in enumerate(target.list_mappings(usual) if aig.exists() else ()):
            if index and abc.seconds >= deadline:
                break
            for steps, netlist in target.iter_candidates(abc, aig, mapping, usual, 3 * time_limit):
                if target.get_cost(netlist) < best[target.cost_key]:
                    netlist = replace(netlist, name=Path(source).stem)
                    figures = target.measure_netlist(netlist)
                    if figures[target.delay_key] <= usual[target.delay_key]:
                        best = figures | {"script": f"{script}; {steps}"}
                        netlist.save(f"{stem}.blif")
                        netlist.save(f"{stem}.v")

    for script in SYNTHESIS_SCRIPTS:
        try_synthesis(script, time_limit * (1 - DEEPSYN_TIME_FRACTION) * 0.7)
    seed = 0
    while (remaining := time_limit - abc.seconds) >= max(1, 0.1 * time_limit):
        seconds = max(1, round(min(0.7 * remaining, DEEPSYN_TIME_FRACTION * time_limit)))
        try_synthesis(f"&get -n; &deepsyn -T {seconds} -S {seed}; &put", time_limit)
        seed += 1
    return best | {"seconds": round(abc.seconds, 1), "time": time_limit}


def check_equivalence(abc, target, source, path):
    """Return whether ABC's cec proves the BLIF file at `path` equivalent to `source` within a minute."""
    report = abc.run_script(f"{target.get_setup_script()}; read {path}; strash; cec -n {source}", 60) or ""
    if "NOT EQUIVALENT" in report:
        raise RuntimeError(f"{path} differs from {source}")
    return "are equivalent" in report


def run_case(abc, target, circuit, output_directory, time_limit):
    """Run the stages of one circuit that results.jsonl lacks, and return all of its records by stage."""
    log_path, name = output_directory / "results.jsonl", circuit.stem
    lines = log_path.read_text().splitlines() if log_path.exists() else []
    records = {record["stage"]: record for record in map(json.loads, lines) if record["circuit"] == name}
    if any(record.get(key) != value for record in records.values() for key, value in target.settings.items()):
        raise SystemExit(f"{log_path} has results for other settings; use another output directory")
    source = shutil.copy(circuit, abc.directory).rpartition("/")[2]  # ABC names the module after the path
    for stage in ("usual", "best") if time_limit else ("usual",):
        if stage in records:
            continue
        stem = output_directory.resolve() / f"{name}.{stage}"
        if stage == "usual":
            figures = target.run_usual_flow(abc, source, stem)
        else:
            figures = find_best(abc, target, source, records["usual"], time_limit, stem)
            figures["proved"] = check_equivalence(abc, target, source, f"{stem}.blif")
        records[stage] = figures | target.settings | {"circuit": name, "stage": stage}
        with log_path.open("a") as log:
            print(json.dumps(records[stage]), file=log)
    return records


def create_parser(description, circuits_help="combinational .aig or .blif files"):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("circuits", nargs="+", type=Path, help=circuits_help)
    parser.add_argument("-o", "--output", type=Path, required=True)
    technology = parser.add_mutually_exclusive_group(required=True)
    technology.add_argument("--liberty", action="append", type=Path)
    technology.add_argument("--lut", type=int)
    parser.add_argument("--dont-use", action="append", default=[])
    parser.add_argument("--driving-cell")
    parser.add_argument("--load", type=float, help="in fF")
    parser.add_argument("--time", type=float, default=60)
    parser.add_argument("--abc", default="yosys-abc")
    parser.add_argument("--aliases", required=True, help="an abc.rc with resyn2 and compress2rs")
    return parser


def create_tools(options, directory):
    """Return ABC and the target, which both work in `directory`."""
    options.output.mkdir(parents=True, exist_ok=True)
    abc = Abc(options.abc, options.aliases, Path(directory))
    if options.lut:
        return abc, LutTarget(options.lut)
    return abc, CellTarget(options.liberty, directory, options.driving_cell, options.load, options.dont_use)


def main():
    options = create_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as directory:
        abc, target = create_tools(options, directory)
        for circuit in options.circuits:
            for stage, record in run_case(abc, target, circuit, options.output, options.time).items():
                figures = "  ".join(f"{key} {record[key]}" for key in (target.cost_key, target.delay_key))
                print(f"{circuit.stem:<14}{stage:<7}{figures}", flush=True)


if __name__ == "__main__":
    main()
