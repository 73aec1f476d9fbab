"""Reads the struct types that a Go program carries for reflection, from a 64-bit little-endian ELF file."""

import re
import struct
from dataclasses import dataclass
from pathlib import Path

KINDS = {1: "bool", 5: "int32", 6: "int64", 8: "byte", 14: "float", 21: "map", 22: "pointer", 23: "slice"}
KINDS |= {24: "string", 25: "struct"}
HEADER = 48  # Bytes that every type starts with; what follows depends on its kind.
HAS_PACKAGE = 1


@dataclass(frozen=True)
class GoField:
    name: str
    type: int
    tags: dict[str, str]


class GoTypes:
    """A type is known by its address in the program."""

    def __init__(self, program: Path) -> None:
        data = program.read_bytes()
        sections = self._sections(data)
        self._base, offset, size = sections.get(".data.rel.ro") or sections[".rodata"]
        self._memory = bytearray(data[offset : offset + size])
        if ".rela" in sections:
            _, offset, length = sections[".rela"]
            for address, _, value in struct.iter_unpack("<QQQ", data[offset : offset + length]):
                if 0 <= address - self._base < size:
                    struct.pack_into("<Q", self._memory, address - self._base, value)
        _, offset, length = sections.get(".data.rel.ro.typelink") or sections[".typelink"]
        self._links = [self._base + link for (link,) in struct.iter_unpack("<i", data[offset : offset + length])]

    @staticmethod
    def _sections(data: bytes) -> dict[str, tuple[int, int, int]]:
        (table,) = struct.unpack_from("<Q", data, 0x28)
        stride, count, names = struct.unpack_from("<HHH", data, 0x3A)
        rows = [struct.unpack_from("<IIQQQQ", data, table + index * stride) for index in range(count)]
        start = rows[names][4]
        return {data[start + row[0] : data.index(0, start + row[0])].decode(): row[3:] for row in rows[1:]}

    def _read(self, layout: str, address: int) -> int:
        value: int = struct.unpack_from(layout, self._memory, address - self._base)[0]
        return value

    def _counted(self, address: int) -> tuple[str, int]:
        length = shift = 0
        while True:
            byte = self._read("B", address)
            address, length, shift = address + 1, length | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                start = address - self._base
                return self._memory[start : start + length].decode(), address + length

    def _name_and_tag(self, address: int) -> tuple[str, str]:
        name, end = self._counted(address + 1)
        return name, self._counted(end)[0] if self._read("B", address) & 2 else ""

    def kind(self, type_: int) -> str:
        return KINDS.get(self._read("B", type_ + 23) & 31, "other")

    def element(self, type_: int) -> int:
        """What a pointer, slice or map holds."""
        return self._read("<Q", type_ + HEADER + (8 if self.kind(type_) == "map" else 0))

    def full_name(self, type_: int) -> str:
        """A struct's package path and name, such as `k8s.io/api/core/v1.Pod`."""
        if not self._read("B", type_ + 20) & HAS_PACKAGE:
            return ""
        name = self._name_and_tag(self._base + self._read("<i", type_ + 40))[0]
        package = self._read("<i", type_ + HEADER + 32)
        return f"{self._name_and_tag(self._base + package)[0]}.{name.rpartition('.')[2]}" if package else ""

    def fields(self, type_: int) -> list[GoField]:
        first, count = self._read("<Q", type_ + HEADER + 8), self._read("<Q", type_ + HEADER + 16)
        found = []
        for address in range(first, first + 24 * count, 24):
            name, tag = self._name_and_tag(self._read("<Q", address))
            found.append(GoField(name, self._read("<Q", address + 8), dict(re.findall(r'(\w+):"([^"]*)"', tag))))
        return found

    def structs(self) -> dict[str, int]:
        targets = (self.element(link) for link in self._links if self.kind(link) == "pointer")
        return {self.full_name(target): target for target in targets if self.kind(target) == "struct"}
