#!/usr/bin/python3
"""A desktop's settings portal that prefers dark, until a line on standard input gives another colour scheme."""

import sys

from gi.repository import Gio, GLib

PATH, INTERFACE = "/org/freedesktop/portal/desktop", "org.freedesktop.portal.Settings"
XML = f"""<node><interface name="{INTERFACE}"><method name="Read">
<arg type="s"/><arg type="s"/><arg type="v" direction="out"/></method></interface></node>"""


def read(*call):
    call[-1].return_value(GLib.Variant("(v)", [GLib.Variant("v", GLib.Variant("u", 1))]))


def change(*_):
    scheme = GLib.Variant("u", int(sys.stdin.readline()))
    changed = GLib.Variant("(ssv)", ["org.freedesktop.appearance", "color-scheme", scheme])
    bus.emit_signal(None, PATH, INTERFACE, "SettingChanged", changed)


bus = Gio.bus_get_sync(Gio.BusType.SESSION)
bus.register_object(PATH, Gio.DBusNodeInfo.new_for_xml(XML).interfaces[0], read)
Gio.bus_own_name_on_connection(bus, "org.freedesktop.portal.Desktop", 0, lambda *_: print("ready", flush=True))
GLib.io_add_watch(sys.stdin, GLib.PRIORITY_DEFAULT, GLib.IO_IN, change)
GLib.MainLoop().run()
