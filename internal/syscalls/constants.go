package syscalls

import (
	"strconv"
	"strings"
)

// constants names the values of an argument: an enumeration, flags, or both.
type constants []constant

// A constant matches a value whose bits under mask equal its own.
type constant struct {
	name        string
	value, mask uint64
}

// parseConstants reads the notation that generate.go describes.
func parseConstants(words []string) constants {
	var set constants
	var field uint64 // zero among flags
	for _, word := range words {
		switch {
		case word == "|":
			field = 0
		case word == "/":
			field = ^uint64(0)
		case word[0] == '/':
			field = number(word[1:])
		default:
			name, value, _ := strings.Cut(word, "=")
			set = append(set, constant{name, number(value), field | number(value)})
		}
	}
	return set
}

// append writes value as names joined by |, then the bits that have no name.
func (set constants) append(dst []byte, value uint64) []byte {
	start := len(dst)
	var named uint64
	for i := range set {
		if c := &set[i]; value&c.mask == c.value && named&c.mask == 0 {
			dst = append(append(dst, c.name...), '|')
			if named |= c.mask; value&^named == 0 {
				break
			}
		}
	}
	switch rest := value &^ named; {
	case len(dst) == start && rest < 256 && (rest == 0 || set.isEnumeration()):
		return strconv.AppendUint(dst, rest, 10)
	case rest != 0:
		return appendHex(dst, rest)
	}
	return dst[:len(dst)-1]
}

func (set constants) isEnumeration() bool { return len(set) == 0 || set[len(set)-1].mask == ^uint64(0) }
