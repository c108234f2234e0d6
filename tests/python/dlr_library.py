"""Calls libdlr.so as a C program does."""

import ctypes
import os
from functools import cache

import numpy as np

from places import built


@cache
def library():
    loaded = ctypes.CDLL(str(built("lib/libdlr.so")))
    loaded.DLRGetLastError.restype = ctypes.c_char_p
    return loaded


class Element(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_int),
        ("path", ctypes.c_char_p),
        ("data", ctypes.c_char_p),
        ("size", ctypes.c_size_t),
    )


class Handle:
    def __init__(self, create, *arguments):
        self._handle = ctypes.c_void_p()
        self.call(create, *arguments, 1, 0)

    def __del__(self):
        self.call("DeleteDLRModel")

    def call(self, function, *arguments):
        if getattr(library(), function)(ctypes.byref(self._handle), *arguments) != 0:
            raise RuntimeError(library().DLRGetLastError().decode())

    def ask(self, kind, function, *arguments):
        answer = kind()
        self.call(function, *arguments, ctypes.byref(answer))
        return answer.value

    def set_input(self, name, array):
        self.call("SetDLRInput", name.encode(), array.ctypes.shape, array.ctypes, array.ndim)

    def output_size_and_shape(self, index):
        size = ctypes.c_int64()
        rank = self.ask(ctypes.c_int, "GetDLROutputSizeDim", index, ctypes.byref(size))
        shape = np.empty(rank, np.int64)
        self.call("GetDLROutputShape", index, shape.ctypes)
        return size.value, shape.tolist()

    def run(self, index=0):
        self.call("RunDLRModel")
        output = np.empty(self.output_size_and_shape(index)[1], np.float32)
        self.call("GetDLROutput", index, output.ctypes)
        return output


def open_model(path):
    return Handle("CreateDLRModel", os.fsencode(path))


def open_pipeline(*paths):
    names = (ctypes.c_char_p * len(paths))(*map(os.fsencode, paths))
    return Handle("CreateDLRPipeline", len(paths), names)
