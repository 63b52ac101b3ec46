run crash
backtrace
print device[3]
continue
break main
run crash
continue
continue
delete
run misuse
backtrace
print out[3]
continue
