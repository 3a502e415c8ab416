"""timm's name for a network that a user knows by its name on Hugging Face."""

import re

_SYNONYMS = {
    "with-registers": "reg4",
    "vits": "vit-small-patch",
    "vitb": "vit-base-patch",
    "vitl": "vit-large-patch",
    "siglip2": "siglip-v2",
    "mobilenet_v": "mobilenetv",
}


def timm_name(name: str) -> str | None:
    """Return the pretrained network that shares most words with OWNER/MODEL, if one is of that model's family."""
    import timm

    owner, _, model = name.rpartition("/")
    if timm.is_model(model):
        return model
    for word, synonym in _SYNONYMS.items():
        model = model.replace(word, synonym)
    family, wanted = next((word for word in _words(model) if len(word) > 2), None), set(_words(model))

    def distance(candidate: str) -> tuple[int, int, bool, bool]:
        architecture, _, tag = candidate.partition(".")
        is_usual = getattr(timm.get_pretrained_cfg(architecture), "tag", None) == tag
        missing = wanted - set(_words(candidate))
        extra = {*_words(architecture), *re.findall(r"^v\d", tag)} - wanted
        return len(missing), len(extra), owner not in tag, not is_usual

    relatives = [one for one in timm.list_pretrained() if family in _words(one)]
    return min(relatives, key=distance, default=None)


def _words(name: str) -> list[str]:
    """The names "resnet-50" and "resnet50" have the same words. A version, as in "dinov2", stays with its word."""
    return re.findall(r"[a-z]*v\d(?!\d)|[a-z]+|\d+", name)
