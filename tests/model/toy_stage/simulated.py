def time_transfer(device, amount):
    return device.gpu.work(1, amount)


def read_back(device, buffer, size):
    words = buffer.read(0, size).view("u4")
    device.gpu.corrupt(words)
    return words
