"""drive -> middle -> hot_loop"""


def hot_loop(count, value):
    for step in range(1, count):
        value = (value * 31 + value % step) & 0xFFFF
    return value


def middle(value):
    return hot_loop(20000, value) + 1


def drive():
    value = 1
    for _ in range(400):
        value = middle(value)


drive()
