"""The mapping from class names to the kinds of object that are lit at night."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

from pargan_tf.annotations.boxes import Box
from pargan_tf.errors import ParganError

KINDS = ("vehicle", "signal", "sign", "none")

# The patterns match a name as `_split_words` spells it: in lower case, without accents, with single spaces.
_VEHICLE = (
    "car|auto|automobile|vehicle|motorcar|sedan|saloon|hatchback|coupe|convertible|suv|jeep|limousine|taxi|taxicab|"
    "minivan|van|pickup|pick up|truck|lorry|lorries|semi|hgv|bus|minibus|trolleybus|schoolbus|coach|ambulance|"
    "firetruck|fire engine|"
    "pkw|lkw|wagen|fahrzeuge?|kfz|kraftfahrzeug|(personen|last|liefer|kranken)(kraft)?wagen|laster|transporter|"
    "busse|omnibus|autobus|voiture|vehicule|camion|camionnette|fourgon|autocar|coche|carro|automovil|vehiculo|"
    "camioneta|furgoneta|automovel|veiculo|caminhao|onibus|macchina|veicolo|furgone|voertuig|vrachtwagen|"
    "samochod|araba|kamyon|otobus|автомобиль|машина|грузовик|автобус|"
    "车|车辆|汽车|轿车|小汽车|卡车|货车|公交车|巴士|車|車輛|汽車|車両|自動車|乗用車|トラック|バス|자동차|차량|승용차|트럭|버스"
)
_VEHICLE_QUALIFIER = (
    "vehicle|motor|passenger|police|patrol|emergency|fire|school|city|delivery|cargo|box|dump|garbage|tow|trailer|"
    "construction|sports?|family|mini|small|medium|mid|large|big|light|heavy|long|other|parked|moving|rigid|bendy|"
    r"articulated|group|red|yellow|green|blue|white|black|gr[ae]y|silver|\d+"
)
_SIGNAL = (
    "(traffic|pedestrian) ?(light|signal|lamp)|tl|stop ?light|signal( light)?|"
    "(verkehrs)?ampeln?|lichtsignal(anlage)?|feux?( tricolore| de circulation| de signalisation)?|semaforo|semafori|"
    "verkeerslicht|светофор|红绿灯|交通灯|信号灯|交通信号灯|紅綠燈|信号機?|신호등"
)
_SIGNAL_QUALIFIER = r"left|right|straight|forward|up|arrow|circle|round|turn|none|unknown|na|object|\d+"
_SIGN = (
    r"((traffic|road|street|stop|yield|give way|warning|danger|regulatory|mandatory|prohibitory|guide|direction|"
    r"information|crosswalk|parking|no \w+|speed( ?limit)?) ?)*sign|speed ?limit|ts|"
    "(verkehrs|stopp?|strassen)?schild(er)?|verkehrszeichen|panneaux?( de signalisation)?|senal(es)?( de tra\\w+)?|"
    "placa de transito|segnale( stradale)?|verkeersbord|(дорожныи )?знак|交通标志|交通標誌|(道路)?標識|표지판"
)
_STATES = {
    "red": "red|rot|rouge|rojo|rosso|vermelho|rood",
    "yellow": "yellow|amber|orange|gelb|jaune|amarillo|giallo|amarelo|geel",
    "green": "green|grun|gruen|vert|verde|groen",
    "off": "off|aus",
}
_STATE = "|".join(_STATES.values())


def _strip_accents(text: str) -> str:
    return "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))


def _compile_pattern(noun: str, qualifier: str) -> re.Pattern[str]:
    """Matches `noun` or its plural, with any number of qualifiers before and after it."""
    return re.compile(_strip_accents(f"(({qualifier}) )*({noun})(e?s)?( ({qualifier}))*"))


_PATTERNS = {
    "vehicle": _compile_pattern(f"({_VEHICLE})( ({_VEHICLE}))?", _VEHICLE_QUALIFIER),
    "signal": _compile_pattern(f"{_SIGNAL}|({_STATE}) ?light", f"{_STATE}|{_SIGNAL_QUALIFIER}"),
    "sign": _compile_pattern(_SIGN, r"object|other|stop|yield|front|\d+"),
}
_MAX_NAME_LENGTH = 64  # It bounds the patterns' backtracking.


class ClassKinds:
    """Decides from a class name whether an object is a vehicle, a signal (a traffic light) or a sign.

    Args:
        overrides: One of `KINDS` by class name. Names match in any case, with any separators.

    Example:
        >>> ClassKinds({"tuk-tuk": "vehicle"}).get_kind("Tuk_Tuk")
        'vehicle'
    """

    def __init__(self, overrides: Mapping[str, str] | None = None) -> None:
        self._overrides = {}
        for name, kind in (overrides or {}).items():
            if kind not in KINDS:
                raise ParganError(f"The kind of the class '{name}' must be one of {', '.join(KINDS)}, not '{kind}'.")
            self._overrides[str(name)] = kind

    def get_kind(self, category: str) -> str:
        """One of `KINDS`, or an empty string for a class that is not recognised."""
        names = [name for name in self._overrides if _is_name_of(name, category)]
        return self._overrides[max(names, key=len)] if names else _recognize_kind(category)

    def annotate_boxes(self, boxes: Iterable[Box]) -> list[Box]:
        """`boxes` with their `kind` and `state`."""
        annotated = []
        for box in boxes:
            kind = self.get_kind(box.category)
            state = _find_state(box.category) if kind == "signal" else ""
            annotated.append(box._replace(kind="" if kind == "none" else kind, state=state))
        return annotated

    def list_unused_overrides(self, categories: Iterable[str]) -> list[str]:
        """The overridden names that match none of `categories`."""
        unique = set(categories)
        return [name for name in self._overrides if not any(_is_name_of(name, category) for category in unique)]


def parse_class_kinds(texts: Iterable[str]) -> dict[str, str]:
    """Read the values of `--class-kind`, such as `tuk-tuk=vehicle`."""
    kinds = {}
    for text in texts:
        name, _, kind = (part.strip() for part in text.rpartition("="))
        if not name or kind.lower() not in KINDS:
            raise ParganError(f"Cannot read '{text}' in --class-kind. Write NAME={'|'.join(KINDS)}.")
        kinds[name] = kind.lower()
    return kinds


@lru_cache(maxsize=4096)
def _split_words(name: str) -> tuple[str, ...]:
    """`trafficLight-Grün` gives `traffic`, `light` and `grun`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", _strip_accents(name))
    return tuple(re.findall(r"[^\W_]+", spaced.casefold()))


@lru_cache(maxsize=4096)
def _recognize_kind(category: str) -> str:
    name = " ".join(_split_words(category))
    kinds = (kind for kind, pattern in _PATTERNS.items() if len(name) <= _MAX_NAME_LENGTH and pattern.fullmatch(name))
    return next(kinds, "")


@lru_cache(maxsize=4096)
def _find_state(category: str) -> str:
    words = set(_split_words(category))
    return next((state for state, names in _STATES.items() if words.intersection(names.split("|"))), "")


def _is_name_of(name: str, category: str) -> bool:
    """Whether `category` is `name`, or is that with the state that BDD100K's reader appends."""
    expected, words = "".join(_split_words(name)), _split_words(category)
    if not expected or not words:  # A name without letters or digits, such as an emoji.
        return name == category.strip()
    return expected == "".join(words) or (words[-1] in _STATES and expected == "".join(words[:-1]))
