// Package flame draws flame graphs: a static SVG, a differential SVG, and an
// interactive page in one HTML file.
package flame

import (
	"fmt"
	"hash/crc32"
	"math"

	"gperf/internal/render/calltree"
)

// palette gives the colours of one kind of frame, for the SVG and the page.
type palette struct {
	Name       string  `json:"name"`
	Hue        float64 `json:"hue"`
	Spread     float64 `json:"spread"` // of the hue
	Saturation float64 `json:"saturation"`
}

var palettes = [...]palette{
	calltree.User:    {"user", 28, 30, 92},
	calltree.Kernel:  {"kernel", 212, 18, 80},
	calltree.JIT:     {"JIT", 115, 40, 52},
	calltree.Inlined: {"inlined", 174, 14, 50},
	calltree.Command: {"command", 255, 14, 30},
	calltree.Unknown: {"no name", 30, 0, 5},
}

// shade tells neighbours apart, and keeps a function's colour from graph to graph.
func shade(name string) uint8 { return uint8(crc32.ChecksumIEEE([]byte(name))) }

func (p palette) color(shade uint8) string {
	return rgb(p.Hue+(float64(shade)/255-0.5)*p.Spread, p.Saturation/100, float64(70+shade%8)/100)
}

// changeColor is red for growth and blue for shrinkage, deeper as change
// approaches 1 or -1.
func changeColor(change float64) string {
	hue, strength := 4.0, math.Sqrt(math.Abs(change))
	if change < 0 {
		hue = 214
	}
	return rgb(hue, 0.9*min(1, 2.5*strength), 0.9-0.24*strength)
}

// rgb converts from HSL, which not every SVG viewer reads.
func rgb(hue, saturation, lightness float64) string {
	channel := func(n float64) uint8 {
		k := math.Mod(n+hue/30, 12)
		return uint8(math.Round(255 * (lightness - saturation*min(lightness, 1-lightness)*max(-1, min(k-3, 9-k, 1)))))
	}
	return fmt.Sprintf("#%02x%02x%02x", channel(0), channel(8), channel(4))
}
