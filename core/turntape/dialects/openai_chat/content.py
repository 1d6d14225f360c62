"""The parts of a chat message's `content`, both ways."""

from turntape.dialects.shared import media as media_urls
from turntape.dialects.shared.reading import rest
from turntape.dialects.shared.writing import extra_of, plain_text, present, write_content
from turntape.jsonvalue import Json, JsonObject, as_string, as_text, objects
from turntape.model import Media, Part, Reasoning, Text, Unknown

THINKING = {"type": "thinking"}  # as an `extra`: Mistral's reasoning, which is inside `content`
REFUSAL = {"type": "refusal"}


def read_block(block: JsonObject) -> Part:
    match block:
        case {"type": "text", "text": str(text)}:
            return Text(text, rest(block, "type", "text"))
        case {"type": "refusal", "refusal": str(text)}:
            return Text(text, REFUSAL)
        case {"type": "thinking", "thinking": list(pieces)}:
            texts = [as_string(piece.get("text")) for piece in objects(pieces)]
            return Reasoning("".join(texts), THINKING)
        case {"type": "image_url", "image_url": str(url)}:
            return media_urls.media_at("image", url, None, None)
        case {"type": "image_url", "image_url": {"url": str(url)} as image}:
            return media_urls.media_at("image", url, None, rest(image, "url"))
        case {"type": "file", "file": dict(file)}:
            url = as_string(file.get("file_data") or file.get("file_id"))
            return media_urls.media_at("document", url, as_text(file.get("filename")), None)
        case {"type": "input_audio", "input_audio": {"data": str(data), "format": str(name)}}:
            return Media(kind="audio", media_type=f"audio/{name}", data=data)
    return Unknown(block)


def write_text_or_blocks(parts: tuple[Part, ...]) -> Json:
    """A string where that will do, since not every server takes a list."""
    text = plain_text(parts)
    return write_content(parts, _write_block) if text is None else text


def _write_block(part: Part) -> Json:
    match part:
        case Reasoning():
            return {"type": "thinking", "thinking": [{"type": "text", "text": part.text}]}
        case Text():
            return {"type": "text", "text": part.text, **extra_of(part, "type")}
        case Media():
            return _write_media(part)
    return part.raw if isinstance(part, Unknown) else None


def _write_media(media: Media) -> JsonObject:
    url = media_urls.url_of(media)
    if media.kind == "image" and url:
        return {"type": "image_url", "image_url": {"url": url, **extra_of(media)}}
    if media.kind == "audio" and media.data:
        name = media_urls.media_type_of(media).rpartition("/")[2].replace("mpeg", "mp3")
        return {"type": "input_audio", "input_audio": {"data": media.data, "format": name}}
    if media.kind == "document" and url:
        source = {"file_id" if media_urls.is_file_id(media) else "file_data": url}
        return {"type": "file", "file": present(filename=media.name, **source)}
    return {"type": "text", "text": media_urls.mention(media)}
