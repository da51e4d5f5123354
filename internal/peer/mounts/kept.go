package mounts

import (
	"sync"
	"time"
)

// keptFor is how long a connection or a process outlives its last request.
const keptFor = 30 * time.Second

// kept has one thing for each key, from its first use until it has not been used for keptFor.
type kept[Key comparable, Thing interface{ Close() }] struct {
	open func(Key) Thing

	mu  sync.Mutex
	all map[Key]*keptThing[Thing]
}

type keptThing[Thing interface{ Close() }] struct {
	thing Thing
	users int
	idle  *time.Timer
}

// use returns a key's thing, and the function to call when it is no longer in use.
func (k *kept[Key, Thing]) use(key Key) (thing Thing, done func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	one := k.all[key]
	if one == nil {
		one = &keptThing[Thing]{thing: k.open(key)}
		one.idle = time.AfterFunc(keptFor, func() { k.expire(key, one) })
		if k.all == nil {
			k.all = map[Key]*keptThing[Thing]{}
		}
		k.all[key] = one
	}
	one.users++
	return one.thing, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		one.users--
		one.idle.Reset(keptFor)
	}
}

func (k *kept[Key, Thing]) expire(key Key, one *keptThing[Thing]) {
	k.mu.Lock()
	unused := one.users == 0 && k.all[key] == one
	if unused {
		delete(k.all, key)
	}
	k.mu.Unlock()
	if unused {
		one.thing.Close()
	}
}

func (k *kept[Key, Thing]) closeAll() {
	k.mu.Lock()
	all := k.all
	k.all = nil
	k.mu.Unlock()
	for _, one := range all {
		one.idle.Stop()
		one.thing.Close()
	}
}
