set cuda break_on_launch application
run
dprintf triple,"triple(%d)\n", v
condition 1 threadIdx.x == 3
advance 25
lanes result.weight
until
until
stepi
info cuda threads
continue
