"""From the cuts that were read to each tool's labelled history."""

from collections import defaultdict
from dataclasses import replace

from natsort import natsorted

from millsight.artifacts.slices import Slice
from millsight.config.settings import SourceSettings
from millsight.errors import MillsightError, UnusableFileError
from millsight.readers.names import listed
from millsight.readers.sources import SourceFile
from millsight.tasks.work import Arrangement
from millsight.wear.history import records
from millsight.wear.models import novelty
from millsight.wear.signals import labels, numbering, upkeep
from millsight.wear.signals.cuts import CutInfo, WearTransform, columns_named
from millsight.wear.signals.labels import Cut
from millsight.wear.signals.upkeep import Upkeep

type Placed = tuple[Slice[CutInfo], Cut]


def arrange(
    source: str,
    files: list[SourceFile],
    slices: list[Slice[CutInfo]],
    settings: SourceSettings,
    fixed: WearTransform | None,
) -> Arrangement:
    transform, columns = fixed or WearTransform.of_first(slices[0].info, settings), columns_named(settings, fixed)
    names = [file.name for file in files if not labels.is_wear_table(file.name)]
    digests = {piece.file: piece.info.digest for piece in slices if not piece.info.cuts}
    by_name, rejects, notes = labels.identify(source, names, digests)
    arranged = Arrangement(transform.model_dump(mode="json"), rejects=rejects, notes=notes)
    arranged.copies = digests.keys() - by_name.keys() - rejects.keys()
    arranged.known = upkeep.read(settings, columns)
    if not (places := _in_order([(piece, cut) for piece in slices for cut in _cuts_in(piece, by_name)], arranged)):
        return arranged

    found = [cut for _, cut in places]
    if settings.labels and (rows := labels.read_rows(settings.labels, columns)) is not None:
        plain, (found, unknown) = found, labels.from_rows(found, rows, settings.labels)
        arranged.counts["labels_without_a_file"] = len({row["file"] for row in rows if row["file"]} - set(names))
        arranged.notes += [] if fixed else _renumbering_notes(plain, found)
        strangers = f"The labels name tools of which there are no cuts: {listed(sorted(unknown), most=10)}."
        arranged.notes += [strangers] * bool(unknown and not fixed)
    elif settings.labels or not fixed:
        found = labels.from_wear_tables(found, settings.labels or source, files)
    tools = _by_tool([(piece, cut) for (piece, _), cut in zip(places, found, strict=True)], arranged)
    if not fixed:
        tools = _between_changes(tools, upkeep.of_tools(arranged.known, list(tools), arranged.notes))
        tools = _at_removal(tools, arranged.notes)

    for tool in natsorted(tools):
        cuts = labels.with_stages([cut for _, cut in tools[tool]], limit_um=transform.wear_limit_um)
        placed = [(piece, cut) for (piece, _), cut in zip(tools[tool], cuts, strict=True)]
        arranged.units.append(records.unit_of(tool, placed, Upkeep(limit_um=labels.own_limit_um(cuts))))
        arranged.counts.update(tools=1, cuts=len(cuts), cuts_labelled=sum(cut.stage >= 0 for cut in cuts))
    arranged.counts["files_repeated"] = len(arranged.copies)
    if not fixed:
        spans = [(own[0][1].cut, own[-1][1].cut) for own in tools.values()]
        arranged.transform["latest_start"] = novelty.latest_start(spans)
        note = "A tool's life is taken as the cut at which its wear reached the limit, so µm stand for a share of life."
        arranged.notes += [note] * any(cut.life for cut in found)
    return arranged


def _cuts_in(piece: Slice[CutInfo], by_name: dict[str, Cut]) -> list[Cut]:
    return piece.info.cuts or ([by_name[piece.file]] if piece.file in by_name else [])


def _in_order(places: list[Placed], arranged: Arrangement) -> list[Placed]:
    """Rows with no cut numbers carry on from those of earlier tables, and count once if those hold them too."""
    counts, first_file, ordered = defaultdict[str, int](int), dict[tuple[str, str], str](), []
    tables = natsorted({cut.file for _, cut in places if cut.in_table and cut.by_order})
    try:
        place, _ = numbering.number(tables, set(tables))
    except UnusableFileError as error:
        raise MillsightError(f"The tables have no cut numbers, and {error}.") from None
    for piece, cut in sorted(places, key=lambda each: place.get(each[1].file, 0)):
        if not (cut.in_table and cut.by_order):
            ordered.append((piece, cut))
        elif first_file.setdefault((cut.tool, cut.digest), cut.file) == cut.file:
            counts[cut.tool] += 1
            ordered.append((piece, replace(cut, cut=counts[cut.tool])))
        else:
            arranged.counts["rows_incomplete_or_repeated"] += 1
    return ordered


def _by_tool(places: list[Placed], arranged: Arrangement) -> dict[str, list[Placed]]:
    """Each tool's cuts in order, one for each number."""
    tools: dict[str, dict[int, Placed]] = defaultdict(dict)
    rivals = []
    for piece, cut in places:
        first = tools[cut.tool].setdefault(cut.cut, (piece, cut))[1]
        if first is not cut and cut.in_table:
            arranged.counts["rows_incomplete_or_repeated"] += 1
            if first.digest != cut.digest:
                rivals.append(
                    f"{cut.file} has another cut {cut.cut} of {cut.tool} than {first.file}, and is passed over there."
                )
        elif first is not cut and first.digest == cut.digest:
            arranged.copies.add(cut.file)
        elif first is not cut:
            arranged.rejects[cut.file] = f"is cut {cut.cut} of {cut.tool}, and so is {first.file}"
    arranged.notes += rivals[:1]
    return {tool: [own[number] for number in sorted(own)] for tool, own in tools.items()}


def _between_changes(tools: dict[str, list[Placed]], known: dict[str, Upkeep]) -> dict[str, list[Placed]]:
    """In a dataset each life is a tool of its own, with its cuts counted from 1."""
    result = {}
    for tool, own in tools.items():
        lives, changes = defaultdict(list), known.get(tool, Upkeep())
        for piece, cut in own:
            shift = changes.shift_at(cut.cut)
            lives[shift].append((piece, replace(cut, cut=cut.cut - shift)))
        *earlier, result[tool] = lives.values()
        result |= {records.retired(tool, number): life for number, life in enumerate(earlier, 1)}
    return result


def _at_removal(tools: dict[str, list[Placed]], notes: list[str]) -> dict[str, list[Placed]]:
    """One wear on all of each tool's cuts is that at removal, unless some tools are nearly new, as in a trial."""
    values = [{cut.wear_um for _, cut in own} for own in tools.values()]
    wear = [each for own in values for each in own if each is not None]
    if (
        not wear
        or any(len(own) > 1 for own in values)
        or min(wear) <= max(wear) / 4
        or max(map(len, tools.values())) < 3
    ):
        return tools
    notes.append("Each tool has one wear on all its cuts, so that is taken as its wear at removal.")
    return {
        tool: [*((piece, replace(cut, wear_um=None)) for piece, cut in own[:-1]), own[-1]]
        for tool, own in tools.items()
    }


def _renumbering_notes(plain: list[Cut], labelled: list[Cut]) -> list[str]:
    changed = [
        f"The labels make {new.file} cut {new.cut}, where its name makes it cut {old.cut}. "
        "Score with labels that number the cuts in the same way, or put those numbers in the file names."
        for old, new in zip(plain, labelled, strict=True)
        if old.cut != new.cut
    ]
    return changed[:1]
