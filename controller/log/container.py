"""The messages of an MCAP file that may be cut short or damaged.

The `mcap` package's readers give up at the first bad byte, and trust the bytes outside a chunk's checksum.
This one takes messages only from chunks that pass theirs, and looks for the next chunk after damage.
"""

import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import zstandard
from mcap.opcode import Opcode

MAGIC = b"\x89MCAP0\r\n"
MAX_CHUNK_BYTES = 1 << 29
_RECORD = struct.Struct("<BQ")
_CHUNK = struct.Struct("<16xQII")
_MESSAGE = struct.Struct("<BQH")
_MESSAGE_DATA_AT = _RECORD.size + 22
_FOOTER_BYTES = _RECORD.size + 20 + len(MAGIC)
_ZSTD_MARK = b"\x04\x00\x00\x00zstd"
_ZSTD_MARK_AT = _RECORD.size + _CHUNK.size - 4
_BLOCK_BYTES = 1 << 20
_OPCODE_MESSAGE = int(Opcode.MESSAGE)
_SKIPPED = {Opcode.HEADER, Opcode.ATTACHMENT, Opcode.METADATA}

Messages = list[tuple[str, bytes]]
"""Topics and data, in the file's order."""


class Container:
    """Iterating gives each chunk's messages, and None where some may be lost."""

    def __init__(self, file: BinaryIO, topics: Iterable[str] = ()) -> None:
        """`topics` are those of the channels from 1 on, in case the chunk that declares them is lost."""
        self.damaged_at: list[int] = []
        """Offsets in the file."""
        self.is_whole = False
        """Known at the end: the file ends as a finished one does."""
        self.index_is_damaged = False
        """A byte is wrong outside the chunks, where only other programs look."""
        self._file = file
        self._size = file.seek(0, os.SEEK_END)
        self._topics = dict(enumerate(topics, 1))
        self._unpack = zstandard.ZstdDecompressor().decompress

    def __iter__(self) -> Iterator[Messages | None]:
        self.is_whole = self._size >= _FOOTER_BYTES and self._read(self._size - len(MAGIC), 8) == MAGIC
        offset, crc = len(MAGIC), zlib.crc32(MAGIC)
        while offset + _RECORD.size <= self._size:
            opcode, length = _RECORD.unpack(head := self._read(offset, _RECORD.size))
            is_cut = offset + _RECORD.size + length > self._size
            try:
                if is_cut or length > MAX_CHUNK_BYTES:
                    raise ValueError("the record is too long")
                body = self._file.read(length)
                if opcode == Opcode.DATA_END and length == 4:
                    self._check_ending(int.from_bytes(body, "little"), crc, offset + len(head) + length)
                    return
                messages = self._messages(opcode, body)
            except (ValueError, struct.error, zstandard.ZstdError):
                following = self._next_chunk(offset + 1)
                if following is None and is_cut and not self.is_whole:
                    return
                self.damaged_at.append(offset)
                yield None
                if following is None:
                    return
                offset = following
                continue
            if messages:
                yield messages
            offset, crc = offset + len(head) + length, zlib.crc32(body, zlib.crc32(head, crc))
        if self.is_whole:
            self.damaged_at.append(offset)
            yield None

    def _read(self, offset: int, length: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(length)

    def _messages(self, opcode: int, body: bytes) -> Messages:
        if opcode == Opcode.CHUNK:
            return self._split(self._chunk_records(body))
        is_index = opcode == Opcode.MESSAGE_INDEX and struct.unpack_from("<2xI", body)[0] == len(body) - 6
        if not (is_index or opcode in _SKIPPED):
            raise ValueError("the record does not belong here")
        return []

    def _chunk_records(self, body: bytes) -> bytes:
        size, crc, name_length = _CHUNK.unpack_from(body)
        compression, length = struct.unpack_from(f"<{name_length}sQ", body, _CHUNK.size)
        records = body[_CHUNK.size + name_length + 8 :]
        if length != len(records) or size > MAX_CHUNK_BYTES:
            raise ValueError("the chunk's lengths disagree")
        if compression == b"zstd" and zstandard.frame_content_size(records) in (size, -1):
            records = self._unpack(records, max_output_size=size)
        elif compression:
            raise ValueError("the chunk cannot be unpacked")
        if len(records) != size or crc not in (0, zlib.crc32(records)):  # 0 means that none was computed.
            raise ValueError("the chunk fails its checksum")
        return records

    def _split(self, records: bytes) -> Messages:
        messages, offset, topic_of, unpack = [], 0, self._topics.get, _MESSAGE.unpack_from
        while offset < len(records):
            opcode, length, channel = unpack(records, offset)
            end = offset + 9 + length
            if opcode == _OPCODE_MESSAGE:
                messages.append((topic_of(channel, ""), records[offset + _MESSAGE_DATA_AT : end]))
            elif opcode == Opcode.CHANNEL:
                (length,) = struct.unpack_from("<I", records, offset + 13)
                self._topics[channel] = records[offset + 17 : offset + 17 + length].decode()
            offset = end
        return messages

    def _next_chunk(self, offset: int) -> int | None:
        for start in range(offset + _ZSTD_MARK_AT, self._size, _BLOCK_BYTES):
            if (found := self._read(start, _BLOCK_BYTES + len(_ZSTD_MARK)).find(_ZSTD_MARK)) >= 0:
                return start + found - _ZSTD_MARK_AT
        return None

    def _check_ending(self, stored_crc: int, crc: int, summary_at: int) -> None:
        if self.is_whole and not self.damaged_at:
            crc_at, summary_crc = self._size - len(MAGIC) - 4, 0
            for start in range(summary_at, crc_at, _BLOCK_BYTES):
                summary_crc = zlib.crc32(self._read(start, min(_BLOCK_BYTES, crc_at - start)), summary_crc)
            stored_summary_crc = int.from_bytes(self._read(crc_at, 4), "little")
            self.index_is_damaged = stored_crc not in (0, crc) or stored_summary_crc not in (0, summary_crc)
