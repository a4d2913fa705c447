import pytest
from hypothesis import given
from hypothesis import strategies as st

from pargan_tf import ParganError
from pargan_tf.annotations.boxes import Box
from pargan_tf.lighting.kinds import ClassKinds, parse_class_kinds

NAMES = {
    "vehicle": "Car, cars, automobile, vehicle.truck, vehicle.bus.rigid, policeCar, school-bus, car_(automobile), "
    "pickup truck, PKW, Lastwagen, Fahrzeuge, voiture, camión, ônibus, Автомобиль, 汽车, トラック, 자동차",
    "signal": "traffic light, trafficLight-Red, tl_red, TL_green_left, red light, traffic_signals, Ampel, Ampel_grün, "
    "feu rouge, semáforo, светофор, 红绿灯",
    "sign": "traffic sign, TrafficSigns, stop sign, speed_limit_30, Verkehrsschild, Straßenschild, panneau, 交通标志",
    "": "carrot, car door, vehicle.bicycle, bus stop, toy car, cable car, train_(railroad_vehicle), ego vehicle, "
    "light, red, person, signature, design, hand sign, 0, ",
}


@pytest.mark.parametrize("kind", NAMES)
def test_class_names_match_in_the_usual_spellings_and_languages(kind):
    assert [name for name in NAMES[kind].split(", ") if ClassKinds().get_kind(name) != kind] == []


def test_an_override_wins_and_keeps_the_state_in_the_name():
    kinds = ClassKinds(parse_class_kinds(["Tuk-Tuk=vehicle", "car = None", "green=signal", "traffic light=sign"]))
    names = "tuk_tuk", "Car", "green", "traffic light red", "Ampel rot", "red car"
    boxes = kinds.annotate_boxes(Box(0, 0, 1, 1, name) for name in names)
    expected = [("vehicle", ""), ("", ""), ("signal", "green"), ("sign", ""), ("signal", "red"), ("vehicle", "")]
    assert [(box.kind, box.state) for box in boxes] == expected
    assert kinds.list_unused_overrides(names[1:]) == ["Tuk-Tuk"]


@pytest.mark.parametrize("text", ["car", "=vehicle", "car=lamp"])
def test_a_malformed_override_is_refused(text):
    with pytest.raises(ParganError, match="NAME=vehicle"):
        parse_class_kinds([text])


@given(st.text(min_size=1).filter(str.strip))
def test_any_name_can_be_overridden(name):
    assert ClassKinds(parse_class_kinds([f"{name}=sign"])).get_kind(name) == "sign"
