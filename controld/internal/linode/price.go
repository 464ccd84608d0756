package linode

import (
	"context"
	"math"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

// prices leaves out what Linode does not tell, as on an account without reserved addresses.
func (c *Client) prices(ctx context.Context, s *session) (prices cloud.Prices) {
	volumes := look(ctx, s, "", func(ctx context.Context) ([]linodego.VolumeType, error) {
		return c.api.ListVolumeTypes(ctx, listing(0, nil))
	})
	if len(volumes.Value) > 0 {
		t := volumes.Value[0]
		prices.VolumeGB = new(byRegion(cloud.Charge{Hourly: t.Price.Hourly, Monthly: t.Price.Monthly}, t.RegionPrices, func(r linodego.VolumeTypeRegionPrice) (string, cloud.Charge) {
			return r.ID, cloud.Charge{Hourly: r.Hourly, Monthly: r.Monthly}
		}))
	}
	addresses := look(ctx, s, "", func(ctx context.Context) ([]linodego.ReservedIPType, error) {
		return c.api.ListReservedIPTypes(ctx, listing(0, nil))
	})
	if len(addresses.Value) > 0 {
		t := addresses.Value[0]
		prices.Address = new(byRegion(cloud.Charge{Hourly: t.Price.Hourly, Monthly: t.Price.Monthly}, t.RegionPrices, func(r linodego.ReservedIPRegionPrice) (string, cloud.Charge) {
			return r.ID, cloud.Charge{Hourly: r.Hourly, Monthly: r.Monthly}
		}))
	}
	return prices
}

func toPrice(base *linodego.LinodePrice, regional []linodego.LinodeRegionPrice) cloud.Price {
	usual := toCharge(orZero(base).Hourly, orZero(base).Monthly)
	return byRegion(usual, regional, func(r linodego.LinodeRegionPrice) (string, cloud.Charge) { return r.ID, toCharge(r.Hourly, r.Monthly) })
}

// byRegion builds a price. Linodego has another type R for each thing that is sold.
func byRegion[R any](usual cloud.Charge, regional []R, read func(R) (region string, charge cloud.Charge)) cloud.Price {
	price := cloud.Price{Charge: usual, ByRegion: map[string]cloud.Charge{}}
	for _, r := range regional {
		region, charge := read(r)
		price.ByRegion[region] = charge
	}
	return price
}

// toCharge rounds away the error of linodego's float32.
func toCharge(hourly, monthly float32) cloud.Charge {
	return cloud.Charge{Hourly: math.Round(float64(hourly)*1e5) / 1e5, Monthly: math.Round(float64(monthly)*100) / 100}
}
