break 13 if i == 5000
run million
info cuda threads
cuda block 4000 thread 7
info cuda blocks
delete
break 22
run tiles
info cuda threads
info cuda barriers
lanes -block row
delete
# What kernels have printed shows by each stop, once, with that of earlier launches.
break 28 if round == 2
run talk
continue
continue
# Output that goes elsewhere is left alone.
run talk > /dev/null
