"""The parts inside a Responses message or tool output, both ways."""

from turntape.dialects.shared import media as media_urls
from turntape.dialects.shared.reading import rest
from turntape.dialects.shared.writing import extra_of, plain_text, present, write_content
from turntape.jsonvalue import Json, JsonObject, as_string, as_text, dig
from turntape.model import Media, Part, Text, Unknown

_SOURCES = ("image_url", "file_data", "file_url", "file_id")


def read_block(block: JsonObject) -> Part:
    match block:
        case {"type": "input_text" | "output_text" | "text", "text": str(text)}:
            return Text(text, rest(block, "type", "text"))
        case {"type": "refusal", "refusal": str(text)}:
            return Text(text, {"type": "refusal"})
        case {"type": "input_image" | "input_file"}:
            url = next(filter(None, (as_text(block.get(name)) for name in _SOURCES)), "")
            usual = ["detail"] if block.get("detail") == "auto" else []
            return media_urls.media_at(
                "image" if block["type"] == "input_image" else "document",
                url,
                as_text(block.get("filename")),
                rest(block, "type", "filename", *_SOURCES, *usual),
            )
    return Unknown(block)


def is_content(part: Part) -> bool:
    """Whether a part stands inside a message, and not as an item beside it."""
    if isinstance(part, Unknown):
        return as_string(dig(part.raw, "type")).startswith(("input_", "output_"))
    return isinstance(part, Text | Media)


def write_input(parts: tuple[Part, ...]) -> Json:
    text = plain_text(parts)
    return write_content(parts, _write_input_block) if text is None else text


def _write_input_block(part: Part) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text, **extra_of(part)}
    if isinstance(part, Media):
        return _write_media(part)
    return part.raw if isinstance(part, Unknown) else None


def _write_media(media: Media) -> JsonObject:
    url = media_urls.url_of(media)
    if not url or media.kind not in ("image", "document"):
        return {"type": "input_text", "text": media_urls.mention(media)}
    if media.kind == "image":
        block, source = {"type": "input_image", "detail": "auto"}, "image_url"
    else:
        block = present(type="input_file", filename=media.name)
        source = "file_data" if media.data else "file_url"
    return block | {"file_id" if media_urls.is_file_id(media) else source: url} | extra_of(media)


def write_output_block(part: Part) -> Json:
    match part:
        case Text(extra={"type": "refusal"}):
            return {"type": "refusal", "refusal": part.text}
        case Text():
            extra = extra_of(part, "id", "phase")
            return {"type": "output_text", "text": part.text, "annotations": [], **extra}
    return _write_input_block(part)
