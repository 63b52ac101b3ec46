help
help bt
nonsense
co
watch x
info nonsense
set var x = 1
set nonsense
set pagination off
set confirm maybe
run
next
continue
finish
kill
backtrace
info locals
list
delete 1
break *0x10
break a.cu:0
info breakpoints
source absent.gdb
file absent
echo one\ttwo\n
