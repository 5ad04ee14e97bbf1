"""Lists what the user docs promise, one fact to a line. A later release may only add lines.

The installed headers, gpuarb.proto and the --help texts, from which the man pages are made, count
as user docs, and docs/reference/gpuarbctl.md promises that no JSON key goes away. The lease page's
layout is listed too, because a program keeps using its page through an upgrade.
"""
import json
import os
import re
import tempfile

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

from tests.compatibility.exchange import STORED, daemon_after_exchange, pb, run
from tests.python_tests import BUILD, ROOT

CTL = BUILD / "bin/gpuarbctl"

HEADERS = """
#define GPUARB_KERNEL_LOADER
#include <gpuarb.h>
#include <gpuarb_kernel.h>
#include <gpuarb_plugin.h>
#include "kernel-module-shim/uapi.h"
#include "proto/lease_page.h"
"""
RECORDS = r"struct (gpuarb_\w+|ring_shared)|gpuarb_\w+|[A-Z][a-z]\w+"
PAGE_RECORDS = {"struct lease_page": "page", "struct grant_state": "grants",
                "struct lease_record": "record"}
CONSTANTS = r"(GPUARB|COMPUTE_UNIT|SHIM(?!_IS_RUNNING))_\w+"
FLAG = r"^  (?:(-\w), )?(--[a-z-]+)( [A-Z]+\b)?"


def clang(*options, more=""):
    return run(os.environ["CLANG"], "-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/client/include",
               *options, "-xc", "-", input=HEADERS + more)


def symbols():
    library = BUILD / "lib/libgpuarb-client.so"
    yield "soname " + re.search(r"SONAME +(\S+)", run("objdump", "-p", library))[1]
    for name in run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split():
        yield f"symbol {name}"


def declarations():
    tree = clang("-fsyntax-only", "-Xclang", "-ast-dump")
    for name, kind in re.findall(r"FunctionDecl .* (gpuarb_\w+|RegisterPlugin) '(.*?)'", tree):
        yield f"function {name}: {kind}"
    for name, kind in re.findall(r"TypedefDecl .* (gpuarb_\w+) '(.*?)'", tree):
        yield f"typedef {name}: {kind}"

    names = [match[1] for match in re.finditer(f"EnumConstantDecl .* ({CONSTANTS}) '", tree)]
    for match in re.finditer(rf"#define ({CONSTANTS})(\(.*?\))? (.+)", clang("-E", "-dM")):
        if match[3] or match[4].startswith('"'):
            yield f"macro {match[1]}{match[3] or ' ' + match[4]}"
        else:
            names.append(match[1])
    code = clang("-S", "-emit-llvm", "-o-", more="".join(f"long {n}_ = {n};" for n in names))
    for name, value in re.findall(r"@(\w+)_ = .* i64 (\S+),", code):
        yield f"constant {name} = {value}"


def layouts():
    """Only a struct that starts with its size may grow."""
    uses = "".join(f"{name} {name}_;" for name in re.findall(
        r"^} (\w+);", "".join(path.read_text() for path in ROOT.glob("client/include/*.h")), re.M))
    dump = clang("-fsyntax-only", "-Xclang", "-fdump-record-layouts-complete")
    dump += clang("-S", "-o", os.devnull, "-Xclang", "-fdump-record-layouts", more=uses)
    for record in dump.split("*** Dumping AST Record Layout")[1:]:
        rows = re.findall(r"(\d+) \| ( *)(.*)", record)
        name = rows[0][2]
        size = re.search(r"sizeof=([0-9]+)", record)[1]
        if name in PAGE_RECORDS:  # its names are internal, so only the numbers are listed
            yield f"lease {PAGE_RECORDS[name]}: {size} bytes"
            yield from (f"lease {PAGE_RECORDS[name]}: a field at {offset}" for offset, _, _ in rows)
        if not re.fullmatch(RECORDS, name):
            continue
        for offset, indent, member in rows[1:]:
            kind, _, member = re.sub(r" \w*(::)?\((unnamed|anon).*?\)", "", member).rpartition(" ")
            if member and len(indent) == 2:  # a nested struct has its own lines
                yield f"layout {name}.{member}: {kind} at {offset}"
        if rows[1][2] != "uint32_t size":
            yield f"layout {name}: {size} bytes"


def protocol():
    file = FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb)
    for message in file.message_type:
        for field in message.field:
            kind = field.type_name[1:] or FieldDescriptorProto.Type.Name(field.type)[5:].lower()
            kind = f"repeated {kind}" if field.label == field.LABEL_REPEATED else kind
            if field.HasField("oneof_index"):
                kind += f" in {message.oneof_decl[field.oneof_index].name}"
            yield f"field {message.name}.{field.name} = {field.number}: {kind}"
    for enum in file.enum_type:
        for value in enum.value:
            yield f"value {enum.name}.{value.name} = {value.number}"


def flags():
    commands = re.findall(r"^  ([a-z]+) ", run(CTL, "--help").split("Options:")[0], re.M)
    for program, *words in [[BUILD / "bin/gpuarbd"], *([CTL, name] for name in commands)]:
        text = run(program, *words, "--help")
        for short, name, value in re.findall(FLAG, text, re.M):
            for flag in filter(None, (short, name)):
                yield " ".join(["flag", program.name, *words, flag + (" VALUE" if value else "")])


def key_paths(value, path=""):
    if isinstance(value, dict):
        for key, member in value.items():
            yield f"{path}.{key}"
            yield from key_paths(member, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from key_paths(item, f"{path}[]")


def outputs():
    trace = STORED / "trace.jsonl"
    with daemon_after_exchange() as path, tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "GPUARB_SOCKET": path}
        for command in (["status"], ["top", "--count", "1", "--interval", "100ms"], ["reload"],
                        ["metrics"], ["set", "camera", "--weight", "7"],
                        ["record", "--last", "1min", "-o", f"{folder}/trace"],
                        ["replay", trace, "--simulate"], ["explain", "camera", "--trace", trace],
                        ["explain", "camera", "--trace", STORED / "outranked.jsonl"],
                        ["report", trace, "-o", f"{folder}/page"],
                        ["import", STORED / "profile.csv", "-o", "imported"],
                        ["import", STORED / "arrivals.csv", "-o", "imported", "--cost", "1ms",
                         "--for", "1s"],
                        ["scenario", STORED / "scenario.json"], ["doctor"]):
            printed = json.loads(run(CTL, *command, "--json", env=environment, cwd=folder))
            for key in key_paths(printed):
                if "processes[]" not in key:  # which only a GPU has
                    yield f"key {command[0]} {key}"
        for name, labels in re.findall(r"^(\w+)(\{.*\})? ", run(CTL, "metrics", env=environment),
                                       re.M):
            if not name.startswith("gpuarb_process_"):
                yield " ".join(["metric", name, *re.findall(r'(\w+)="', labels)])


def surface():
    return {*symbols(), *declarations(), *layouts(), *protocol(), *flags(), *outputs()}


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
