"""How a rewritten shader tells the sanitizer of an access, and learns how large the arrays are.

A record holds: the site, with its slot and whether it was out of bounds; the thread; the subgroup and the caller; the
offset in bytes; a hash of what was written, or a matrix's stride; and three indices.
A slot is an array that the host describes in the log's header: each binding, then each 64-bit push constant.
"""

from collections.abc import Sequence

from vkkit.runtime.compile import log
from vkkit.runtime.compile.editor import Editor, Writer
from vkkit.runtime.compile.words import Op, Space
from vkkit.runtime.vulkan.pipeline import Pipeline

SLOT_SHIFT, BAD, CALLER_SHIFT, INDICES = 20, 1 << 31, 16, 3
_SLOT_WORDS, _START, _SIZE = 4, 0, 2  # each of the two takes two words
_SUBGROUP_ID, _SUBGROUPS = 40, 61  # a built-in, and its capability


def address_offsets(pipeline: Pipeline) -> list[int]:
    """Where in its push constants an address may be."""
    return [offset for offset, dtype in pipeline.push_constants.scalars() if dtype == "uint64"]


class Recorder:
    """`caller` is a variable of each thread's: which of the user's lines called the function that it is in."""

    def __init__(self, editor: Editor, pipeline: Pipeline, reach: int) -> None:
        self._editor, self._reach = editor, reach
        self._address_slots = range(len(pipeline.bindings), len(pipeline.bindings) + len(address_offsets(pipeline)))
        editor.declare([Op.Capability, _SUBGROUPS])
        self.log = log.Log(editor, "accesses", pipeline.local_size, counts_all=False)
        self.caller = editor.variable("caller", editor.uint, Space.Private, editor.constant(0))
        with editor.function("note", editor.void, [editor.uint] * (3 + INDICES)) as writer:
            (subgroup,) = writer.words(writer.load(editor.built_in(_SUBGROUP_ID, editor.uint)))
            caller = writer.maths(Op.ShiftLeftLogical, writer.load(self.caller), editor.constant(CALLER_SHIFT))
            site, *rest = writer.parameters
            self.log.append(writer, site, [writer.maths(Op.BitwiseOr, subgroup, caller), *rest])
        self._note = writer.id

    def note(self, writer: Writer, site: int, offset: int = 0, value: int = 0, indices: Sequence[int] = ()) -> None:
        """Has the shader add a record. The arguments are ids of integers; what is left out is zero."""
        zero, uint = self._editor.constant(0), self._editor.uint
        words = [offset or zero, value or zero, *[*indices, zero, zero, zero][:INDICES]]
        writer.call(self._note, site, *(writer.converted(word, uint) for word in words))

    def start_of(self, writer: Writer, slot: int) -> int:
        return self._of_slot(writer, slot, _START)

    def size_of(self, writer: Writer, slot: int) -> int:
        return self._of_slot(writer, slot, _SIZE)

    def hidden_zero(self, writer: Writer) -> int:
        """One that the compiler cannot see: the size of the slot that has no array."""
        return self.size_of(writer, self._editor.constant(self._address_slots.stop))

    def _of_slot(self, writer: Writer, slot: int, word: int) -> int:
        first = writer.maths(Op.IMul, slot, self._editor.constant(_SLOT_WORDS))
        return self.log.read_wide(writer, writer.maths(Op.IAdd, first, self._editor.constant(log.OWN + word)))

    def look_up(self, writer: Writer, pointer: int) -> int:
        """The slot whose array is nearest an address. If none is within reach, the one after them, which has none."""
        editor, wide = self._editor, self._editor.wide
        address = writer.converted(pointer, wide)
        best, least = editor.constant(self._address_slots.stop), editor.constant(self._reach, wide)
        for slot in map(editor.constant, self._address_slots):
            start, size = self.start_of(writer, slot), self.size_of(writer, slot)
            offset = writer.maths(Op.ISub, address, start)
            after = writer.maths(Op.IAdd, writer.maths(Op.ISub, offset, size), editor.constant(1, wide))
            distance = writer.op(
                Op.Select, wide, writer.test(Op.ULessThan, offset, size), editor.constant(0, wide), after
            )
            below = writer.test(Op.ULessThan, address, start)
            distance = writer.op(Op.Select, wide, below, writer.maths(Op.ISub, start, address), distance)
            nearer = writer.test(Op.ULessThan, distance, least)
            best = writer.op(Op.Select, editor.uint, nearer, slot, best)
            least = writer.op(Op.Select, wide, nearer, distance, least)
        return best
