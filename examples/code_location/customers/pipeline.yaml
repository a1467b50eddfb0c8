sources:
  crm:
    asset: warehouse/crm
  orders:
    asset: warehouse/orders
    id: customer_id
