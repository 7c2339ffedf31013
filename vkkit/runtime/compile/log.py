"""A log that a rewritten shader appends records to. debugPrintfEXT and the sanitizer each have one.

The shader gets one more buffer of uints, the header. A record is eight uints: its site, its thread, and six more.
Threads are numbered workgroup by workgroup.
"""

import math
from collections.abc import Sequence

from vkkit.runtime.compile.editor import Editor, Writer
from vkkit.runtime.compile.words import Mark, Op, Space, string_words

COUNT, CAPACITY, ADDRESS, OWN = 0, 1, 2, 4  # places in the header; the address takes two, and a user's own follow
RECORD_WORDS = 8
_NUM_WORKGROUPS, _WORKGROUP_ID, _LOCAL_INVOCATION_INDEX = 24, 26, 29
_PHYSICAL_ADDRESSES, _PHYSICAL_ADDRESSING, _VULKAN_MEMORY_MODEL = 5347, 5348, 3
_DEVICE, _QUEUE_FAMILY = 1, 5  # scopes
_VOLATILE, _ALIGNED = 1, 2


def header_words(capacity: int, address: int) -> list[int]:
    return [0, capacity, address % 2**32, address >> 32]


class Log:
    """With `counts_all`, the header's count goes on past the capacity. Without, a full log costs the shader little."""

    def __init__(self, editor: Editor, name: str, local_size: Sequence[int], counts_all: bool) -> None:
        self._editor, self._local_size = editor, local_size
        editor.declare([Op.Capability, _PHYSICAL_ADDRESSES])
        editor.declare([Op.Extension, *string_words("SPV_KHR_physical_storage_buffer")])
        model = editor.declared(Op.MemoryModel)[0]
        model[1] = _PHYSICAL_ADDRESSING
        self._scope = editor.constant(_QUEUE_FAMILY if model[2] == _VULKAN_MEMORY_MODEL else _DEVICE)
        self._header = self._bind(name)
        with editor.function(f"{name} append", editor.void, [editor.uint] * (RECORD_WORDS - 1)) as writer:
            if counts_all:
                self._write_record(writer)
            else:
                count = writer.op(Op.Load, editor.uint, self._place(writer, editor.constant(COUNT)), _VOLATILE)
                with writer.when(writer.test(Op.ULessThanEqual, count, self.read(writer, editor.constant(CAPACITY)))):
                    self._write_record(writer)
        self._append = writer.id

    def append(self, writer: Writer, site: int, words: Sequence[int]) -> None:
        """Has the shader add a record. Words that are not given are zero."""
        zeros = [self._editor.constant(0)] * (RECORD_WORDS - 2 - len(words))
        writer.call(self._append, site, *words, *zeros)

    def read(self, writer: Writer, index: int) -> int:
        """A word of the header."""
        return writer.load(self._place(writer, index))

    def read_wide(self, writer: Writer, index: int) -> int:
        following = writer.maths(Op.IAdd, index, self._editor.constant(1))
        return writer.joined(self.read(writer, index), self.read(writer, following))

    def _place(self, writer: Writer, index: int) -> int:
        editor = self._editor
        pointer = editor.type(Op.TypePointer, Space.StorageBuffer, editor.uint)
        return writer.op(Op.AccessChain, pointer, self._header, editor.constant(0), index)

    def _bind(self, name: str) -> int:
        editor = self._editor
        words = editor.type(Op.TypeRuntimeArray, editor.uint, fresh=True)
        block = editor.type(Op.TypeStruct, words, fresh=True)
        editor.mark(words, Mark.ArrayStride, 4)
        editor.mark(block, Mark.Block)
        editor.declare([Op.MemberDecorate, block, 0, Mark.Offset, 0])
        editor.declare([Op.MemberName, block, 0, *string_words("words")])
        taken = [marks[Mark.Binding] for marks in editor.marks.values() if Mark.Binding in marks]
        header = editor.variable(name, block, Space.StorageBuffer)
        editor.mark(header, Mark.DescriptorSet, 0)
        editor.mark(header, Mark.Binding, max(taken, default=-1) + 1)
        return header

    def thread(self, writer: Writer) -> int:
        editor, triple = self._editor, self._editor.type(Op.TypeVector, self._editor.uint, 3)
        x, y, z = writer.words(writer.load(editor.built_in(_WORKGROUP_ID, triple)))
        across, down, _ = writer.words(writer.load(editor.built_in(_NUM_WORKGROUPS, triple)))
        (local,) = writer.words(writer.load(editor.built_in(_LOCAL_INVOCATION_INDEX, editor.uint)))
        number = z
        for scale, place in (down, y), (across, x), (editor.constant(math.prod(self._local_size)), local):
            number = writer.maths(Op.IAdd, writer.maths(Op.IMul, number, scale), place)
        return number

    def _write_record(self, writer: Writer) -> None:
        editor, constant = self._editor, self._editor.constant
        count = self._place(writer, constant(COUNT))
        index = writer.op(Op.AtomicIAdd, editor.uint, count, self._scope, constant(0), constant(1))
        with writer.when(writer.test(Op.ULessThan, index, self.read(writer, constant(CAPACITY)))):
            site, *rest = writer.parameters
            words = [site, self.thread(writer), *rest]
            offset = writer.converted(writer.maths(Op.IMul, index, constant(4 * RECORD_WORDS)), editor.wide)
            start = writer.maths(Op.IAdd, self.read_wide(writer, constant(ADDRESS)), offset)
            quad = editor.type(Op.TypeVector, editor.uint, 4)
            for first in range(0, RECORD_WORDS, 4):
                address = writer.maths(Op.IAdd, start, constant(4 * first, editor.wide))
                pointer = writer.op(
                    Op.ConvertUToPtr, editor.type(Op.TypePointer, Space.PhysicalStorageBuffer, quad), address
                )
                writer.do(
                    Op.Store, pointer, writer.op(Op.CompositeConstruct, quad, *words[first : first + 4]), _ALIGNED, 16
                )
